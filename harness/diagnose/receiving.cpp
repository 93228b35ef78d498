// The rules for what limits a receiver.
#include <algorithm>

#include "diagnose/rules.hpp"

namespace nagle::rules {
namespace {

/// A receiver cannot count losses. It sees the segments that arrive out of order, of which each loss causes many.
constexpr double kOutOfOrderUnderLoss = 0.01;

/// The mean time since data came. For a sender that pauses, it is half a pause.
Seconds mean_silence(const Trace& trace) { return Seconds(trace.silence / std::max(1.0, trace.samples - trace.gaps)); }

/// The part of the period's segments that came out of order.
double recent_disorder(const Evidence& evidence) {
  return growth(evidence, &tcp_info::tcpi_rcv_ooopack) / std::max(1.0, growth(evidence, &tcp_info::tcpi_data_segs_in));
}

/// Whether the sender keeps running out of data. It then sends a short segment: in most round trips, or before most of
/// its pauses.
bool sender_runs_dry(const Evidence& evidence, Seconds base_rtt) {
  const Trace& trace = evidence.trace;
  if (!trace.is_usable() || trace.short_segments == 0) return false;
  return trace.short_segments >= std::max(2.0, std::min(trace.samples, evidence.period / base_rtt) / 3) ||
         trace.short_segments * 4 * mean_silence(trace) >= evidence.period;
}

Diagnosis figures_of_receiving(const Evidence& evidence) {
  const tcp_info& info = evidence.sample.info;
  const Trace& trace = evidence.trace;
  Diagnosis figures{.base_rtt = std::min<Seconds>(evidence.sample.min_rtt(), evidence.path_rtt)};
  figures.receiving = true;
  figures.ssh = evidence.ssh;
  figures.fixed_buffer = evidence.sample.receive_buffer.fixed;
  figures.keys = evidence.steered;
  figures.steered = evidence.steered.receiving();
  figures.silence = std::chrono::milliseconds{info.tcpi_last_data_recv};
  // A receiver sends too little to keep its own estimate fresh, but it times the echoes of its timestamps. Those
  // include the pauses of a sender that runs out of data.
  const Seconds pauses = sender_runs_dry(evidence, figures.base_rtt) ? 2.5 * mean_silence(trace) : 0s;
  const Seconds echo = trace.is_usable() ? Seconds(trace.mean(&Trace::receive_rtt)) - pauses
                                         : std::chrono::microseconds(info.tcpi_rcv_rtt);
  figures.rtt = std::max(figures.base_rtt, echo);
  if (evidence.period <= Seconds::zero()) return figures;
  figures.rate = growth(evidence, &tcp_info::tcpi_bytes_received) / evidence.period.count();
  // A sender that loss slows down sends so little that a short period may see no loss. Its whole life counts then.
  const double recent = recent_disorder(evidence);
  figures.loss = recent > 0 ? recent : info.tcpi_rcv_ooopack / std::max<double>(1, info.tcpi_data_segs_in);
  return figures;
}

/// The window that this end offers is used up, either for want of buffer or because it was clamped on purpose.
std::optional<Diagnosis> full_receive_window(const Evidence& evidence, const Diagnosis& figures) {
  const Sample& sample = evidence.sample;
  const Trace& trace = evidence.trace;
  const double window = trace.is_usable() ? trace.mean(&Trace::window) : sample.info.tcpi_rcv_ssthresh;
  // The kernel's own window is a good part of the buffer, and it shrinks only when the buffer fills.
  const bool clamped = figures.steered || trace.window_cuts >= 3 || window < 0.3 * sample.receive_buffer.size;
  const Seconds echo = std::max(figures.rtt, Seconds(trace.mean(&Trace::receive_rtt)));
  if (clamped && fills_window(figures.rate * echo.count(), window)) {
    Diagnosis held = concluded(figures, Cause::max_rate);
    held.steered = true;
    return held;
  }
  if (is_queued(figures.rtt, figures.base_rtt) || figures.base_rtt <= 1ms) return std::nullopt;
  if (!fills_window(figures.in_flight(), window)) return std::nullopt;
  const bool grows = evidence.earlier && sample.receive_buffer.size > evidence.earlier->receive_buffer.size;
  return sure_if(!grows, concluded(figures, Cause::buffer));
}

/// Ethernet's, unless the kernel has measured it.
double segment_size(const Evidence& evidence) {
  return evidence.sample.info.tcpi_rcv_mss > 0 ? evidence.sample.info.tcpi_rcv_mss : 1448;
}

/// Whether segments come without a pause, as they do from a full link or from a sender that paces them.
bool is_steady(const Evidence& evidence, const Diagnosis& figures) {
  const Seconds between_segments{segment_size(evidence) / figures.rate};
  return evidence.trace.is_usable() && mean_silence(evidence.trace) <= between_segments + 500us;
}

/// Whether the delay is more than a full segment's own time on a slow link, which the least round trip lacks.
bool holds_a_segment(const Evidence& evidence, const Diagnosis& figures) {
  return figures.queue().count() * figures.rate > segment_size(evidence);
}

/// Whether segments only change places. After a loss the gap stays for a round trip, so samples meet it.
bool is_reordering(const Evidence& evidence) {
  const double expected_gaps = recent_disorder(evidence) * evidence.trace.samples;
  return expected_gaps >= 5 && evidence.trace.gaps < expected_gaps / 5;
}

/// While a sender's window and buffer grow on a long path, it pauses and cuts segments short as if it had no more.
bool is_speeding_up(const Evidence& evidence, const Diagnosis& figures) {
  const auto received = static_cast<double>(evidence.sample.info.tcpi_bytes_received);
  return figures.in_flight() > 4 * kLeastBytes && 25 * figures.base_rtt > evidence.period &&
         growth(evidence, &tcp_info::tcpi_bytes_received) > 0.3 * received;
}

/// Nothing at this end is in the way, and there is no long queue.
Diagnosis limit_beyond(const Evidence& evidence, const Diagnosis& figures) {
  Diagnosis link = concluded(figures, Cause::link);
  Diagnosis sender =
      evidence.cpu_share >= kFullCore ? concluded(figures, Cause::cpu) : concluded(figures, Cause::sender, true);
  if (sender_runs_dry(evidence, figures.base_rtt)) return sure_if(!is_speeding_up(evidence, figures), sender);
  const bool steady = is_steady(evidence, figures);
  const bool has_queue = holds_a_segment(evidence, figures);
  if (steady && has_queue && is_slightly_queued(figures)) return link;

  const bool may_be_full = is_slightly_queued(figures) || (steady && figures.queue() > figures.base_rtt / 40 + 500us);
  const bool never_dry = evidence.trace.is_usable() && evidence.trace.short_segments == 0;
  if (figures.loss >= kOutOfOrderUnderLoss && (never_dry || !is_reordering(evidence))) {
    // A sender that slows down for loss has about one loss in the square of its window, and each puts a window out of
    // order. So it has a segment or two out of order in each round trip, where one that ignores loss has many.
    const double per_round_trip = figures.loss * figures.in_flight() / segment_size(evidence);
    // So has one that is still slowing down after its start, but that one leaves no queue at all.
    const bool any_queue = has_queue && figures.queue() > figures.base_rtt / 100 + 300us;
    if (per_round_trip > (steady && may_be_full ? 8 : 40)) return sure_if(any_queue, link);
    const bool has_ceased = recent_disorder(evidence) == 0 && growth(evidence, &tcp_info::tcpi_data_segs_in) > 1000;
    const bool may_ignore_it = steady && any_queue && per_round_trip > 8;
    if (never_dry || per_round_trip >= 0.3)
      return sure_if(!(may_be_full && has_queue) && !has_ceased && !may_ignore_it,
                     concluded(figures, Cause::loss, true));
  }
  // A sender with data to spare has a ceiling of its own, is still speeding up, or is bbr and has found the link's
  // rate. One short segment is only the end of an answer.
  return sure_if((evidence.trace.short_segments > 1 && !is_speeding_up(evidence, figures)) || (steady && !may_be_full),
                 sender);
}

}  // namespace

Diagnosis diagnose_download(const Evidence& evidence) {
  const Trace& trace = evidence.trace;
  Diagnosis figures = figures_of_receiving(evidence);
  if (evidence.period <= Seconds::zero()) return figures;
  if (const auto hang = hang_in_receiving(evidence, figures)) return *hang;

  const bool full_core = evidence.cpu_share >= kFullCore;
  const bool behind = trace.is_usable()
                          ? trace.mean(&Trace::unread) >= 0.7
                          : is_far_behind(evidence.sample) && evidence.earlier && is_far_behind(*evidence.earlier);
  if (behind) return concluded(figures, full_core ? Cause::cpu : Cause::program);
  if (stall_in(evidence, figures)) return figures;
  const bool converses = is_dialogue(evidence);
  if (figures.rate * evidence.period.count() < kLeastBytes)
    return converses ? concluded(figures, Cause::round_trips) : figures;

  if (const auto window = full_ssh_window(evidence, figures, growth(evidence, &tcp_info::tcpi_data_segs_out)))
    return *window;
  if (full_core && figures.base_rtt < kSameMachine) return concluded(figures, Cause::cpu);
  if (converses) return concluded(figures, Cause::round_trips);
  // The echoes of timestamps include the time for which either end was silent, which is no queue.
  const Waits& waits = evidence.waits;
  if (waits.program > waits.total() / 2) return concluded(figures, full_core ? Cause::cpu : Cause::program);
  if (waits.arriving < waits.total() / 2) return concluded(figures, Cause::sender, true);
  if (const auto window = full_receive_window(evidence, figures)) return *window;
  return is_queued(figures.rtt, figures.base_rtt) ? concluded(figures, Cause::link) : limit_beyond(evidence, figures);
}

}  // namespace nagle::rules
