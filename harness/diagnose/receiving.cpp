// The rules for what limits a receiver.
#include <algorithm>

#include "diagnose/rules.hpp"

namespace nagle::rules {
namespace {

/// A receiver cannot count losses. It sees the segments that arrive out of order, of which each loss causes many.
constexpr double kOutOfOrderUnderLoss = 0.01;

/// The mean time since data came. For a sender that pauses, it is half a pause.
Seconds mean_silence(const Trace& trace) { return Seconds(trace.silence / std::max(1.0, trace.samples - trace.gaps)); }

Diagnosis figures_of_receiving(const Evidence& evidence) {
  const tcp_info& info = evidence.sample.info;
  const Trace& trace = evidence.trace;
  Diagnosis figures{.base_rtt = std::min<Seconds>(evidence.sample.min_rtt(), evidence.path_rtt)};
  figures.receiving = true;
  figures.ssh = evidence.ssh;
  figures.steered = evidence.steered.receiving();
  figures.silence = std::chrono::milliseconds{info.tcpi_last_data_recv};
  // A receiver sends too little to keep its own estimate fresh, but it times the echoes of its timestamps. Those
  // include the sender's pauses.
  const Seconds echo = trace.is_usable() ? Seconds(trace.mean(&Trace::receive_rtt)) - 2.5 * mean_silence(trace)
                                         : std::chrono::microseconds(info.tcpi_rcv_rtt);
  figures.rtt = std::max(figures.base_rtt, echo);
  if (evidence.period <= Seconds::zero()) return figures;
  figures.rate = growth(evidence, &tcp_info::tcpi_bytes_received) / evidence.period.count();
  figures.loss = info.tcpi_rcv_ooopack / std::max<double>(1, info.tcpi_data_segs_in);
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
  return sure_if(!grows, concluded(figures, Cause::buffer, sample.receive_buffer.fixed ? "rcvbuf=auto" : ""));
}

/// Whether the sender was seen to run out of data: it paused for longer than a round trip, or sent short segments.
bool sender_runs_dry(const Evidence& evidence, const Diagnosis& figures) {
  if (!evidence.trace.is_usable()) return false;
  const double mss = std::max(1U, evidence.sample.info.tcpi_rcv_mss);
  const Seconds between_segments{2 * mss / figures.rate};
  if (mean_silence(evidence.trace) > figures.rtt * 0.6 + between_segments + 4ms) return true;
  return false;
}

Diagnosis limit_of_receiving(const Evidence& evidence) {
  const tcp_info& info = evidence.sample.info;
  const Trace& trace = evidence.trace;
  const Diagnosis figures = figures_of_receiving(evidence);
  if (evidence.period <= Seconds::zero()) return figures;
  if (const auto hang = hang_in_receiving(evidence, figures)) return *hang;

  const bool full_core = evidence.cpu_share >= kFullCore;
  const bool behind = trace.is_usable()
                          ? trace.mean(&Trace::unread) >= 0.7
                          : is_far_behind(evidence.sample) && evidence.earlier && is_far_behind(*evidence.earlier);
  if (behind) return concluded(figures, full_core ? Cause::cpu : Cause::program);
  if (figures.rate * evidence.period.count() < kLeastBytes || stall_in(evidence, figures)) return figures;

  if (const auto window = full_ssh_window(evidence, figures, growth(evidence, &tcp_info::tcpi_data_segs_out)))
    return *window;
  if (full_core && figures.base_rtt < kSameMachine) return concluded(figures, Cause::cpu);
  if (const auto window = full_receive_window(evidence, figures)) return *window;
  const Diagnosis link = concluded(figures, Cause::link);
  if (is_queued(figures.rtt, figures.base_rtt)) return link;
  const Diagnosis sender = full_core ? concluded(figures, Cause::cpu) : concluded(figures, Cause::sender, "", true);
  if (sender_runs_dry(evidence, figures)) return sender;

  if (figures.loss >= kOutOfOrderUnderLoss) {
    // A sender that slows down for loss has about one loss in the square of its window, and each puts a window out of
    // order. So it has a segment or two out of order in each round trip, where one that ignores loss has hundreds.
    const double per_round_trip = figures.loss * figures.in_flight() / std::max(1U, info.tcpi_rcv_mss);
    if (info.tcpi_rcv_mss > 0 && per_round_trip > 40) return link;
    return concluded(figures, Cause::loss, "", true);
  }
  return sender;
}

}  // namespace
}  // namespace nagle::rules

nagle::Diagnosis nagle::diagnose_download(const Evidence& evidence) { return rules::limit_of_receiving(evidence); }
