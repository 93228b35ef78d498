// The rules for what limits a sender.
#include <algorithm>

#include "diagnose/rules.hpp"

namespace nagle::rules {
namespace {

/// A limit counts once it stalls the sender for this part of the period.
constexpr double kStalled = 0.25;
/// Without SACK, TCP repairs one loss in each round trip. That is a limit only if losses are this common.
constexpr double kLossThatNeedsSack = 0.005;

double share_of_period(const Evidence& evidence, auto tcp_info::*microseconds) {
  return growth(evidence, microseconds) / 1e6 / evidence.period.count();
}

/// A sender that loss slows down sends so little that a short period may see no loss. Its whole life counts then.
double loss_of(const Evidence& evidence) {
  const double again = growth(evidence, &tcp_info::tcpi_total_retrans);
  if (again > 0) return again / std::max(again, growth(evidence, &tcp_info::tcpi_data_segs_out));
  return evidence.sample.info.tcpi_total_retrans / std::max<double>(1, evidence.sample.info.tcpi_data_segs_out);
}

/// Whether data was waiting for TCP to send it, judged by the period's bounds alone.
bool has_backlog(const Evidence& evidence) {
  const tcp_info& info = evidence.sample.info;
  // At a connection's end the queue is empty, but the kernel remembers whether the program limited its last rate.
  if (!evidence.earlier) return info.tcpi_notsent_bytes > 1 || !info.tcpi_delivery_rate_app_limited;
  // A transfer's first and last periods have an empty queue at one bound. A long queue at the other one counts then.
  const auto [shorter, longer] = std::minmax(info.tcpi_notsent_bytes, evidence.earlier->info.tcpi_notsent_bytes);
  return shorter > 0 || longer >= std::max(kLeastBytes, growth(evidence, &tcp_info::tcpi_bytes_acked) / 2);
}

/// Whether ACKs pause. Then the link is idle at times, and a longer round trip comes from bursts or from delayed ACKs.
bool link_rests(const Evidence& evidence, const Diagnosis& figures) {
  const Seconds between_acks{2.0 * evidence.sample.info.tcpi_snd_mss / std::max(1.0, figures.rate)};
  return evidence.trace.is_usable() &&
         Seconds(evidence.trace.mean(&Trace::ack_silence)) > between_acks + std::max<Seconds>(2ms, figures.rtt / 25);
}

/// The part of the period in which the program offered more than the network took.
double pressure_of(const Evidence& evidence, const Diagnosis& figures, bool queue) {
  const Trace& trace = evidence.trace;
  if (!trace.is_usable()) {
    // Delayed acknowledgements lengthen the round trip too, but only while a segment or two is in flight.
    const bool fills_queue = queue && figures.rate * figures.rtt.count() > 8.0 * evidence.sample.info.tcpi_snd_mss;
    const bool busy = share_of_period(evidence, &tcp_info::tcpi_busy_time) > 0.5;
    return busy && ((fills_queue && evidence.cpu_share < kFullCore) || has_backlog(evidence)) ? 1 : 0;
  }
  // A program that uses up a core sends in bursts, which leave a short backlog and a short queue.
  if (evidence.cpu_share >= kFullCore && trace.mean(&Trace::unsent) < figures.rate * 0.005) return 0;
  // One with a window of its own, as ssh is, can fill a queue and have nothing left to send.
  return trace.mean(queue && !link_rests(evidence, figures) ? &Trace::loaded : &Trace::backlogged);
}

/// The sender waits for the peer's window, either because the peer reads slowly or because its buffer is small.
std::optional<Diagnosis> full_peer_window(const Evidence& evidence, const Diagnosis& figures, bool queue) {
  const tcp_info& info = evidence.sample.info;
  const Trace& trace = evidence.trace;
  if (share_of_period(evidence, &tcp_info::tcpi_rwnd_limited) <= kStalled) return std::nullopt;
  const double window = trace.is_usable() ? trace.mean(&Trace::peer_window) : info.tcpi_snd_wnd;
  // A peer whose buffer is full holds its ACKs back until the program reads.
  const bool acks_late = figures.queue() > figures.base_rtt / 5 + 5ms && link_rests(evidence, figures);
  const bool falls_behind = info.tcpi_snd_wnd < info.tcpi_snd_mss || trace.peer_window_cuts >= (acks_late ? 1 : 3);
  if (!falls_behind) {
    // A window of any size is used up while a lost segment holds its start in place.
    const bool repairs =
        growth(evidence, &tcp_info::tcpi_total_retrans) > 0 && !fills_window(figures.in_flight(), window);
    if (repairs || (queue && !link_rests(evidence, figures))) return std::nullopt;
  }
  // A peer that keeps up offers its whole buffer each round trip.
  const bool is_buffer = !falls_behind && figures.base_rtt > 1ms && window >= 4 * info.tcpi_snd_mss &&
                         fills_window(figures.in_flight(), window);
  const bool grows = !falls_behind && evidence.earlier && info.tcpi_snd_wnd > 1.5 * evidence.earlier->info.tcpi_snd_wnd;
  return sure_if(!grows && !(is_buffer && acks_late),
                 concluded(figures, is_buffer ? Cause::buffer : Cause::receiver, true));
}

bool has_full_send_buffer(const Evidence& evidence, const Diagnosis& figures, bool queue) {
  // With a standing queue the path is full, and a larger buffer would only lengthen the queue.
  if (queue && !(link_rests(evidence, figures) && evidence.trace.mean(&Trace::backlogged) < 0.5)) return false;
  // A whole run includes the program's start, when nothing is in flight, so there only the busy time counts.
  const double busy_share = share_of_period(evidence, &tcp_info::tcpi_busy_time);
  const double in_flight = figures.in_flight() / (busy_share > 0.5 && !evidence.earlier ? busy_share : 1);
  if (share_of_period(evidence, &tcp_info::tcpi_sndbuf_limited) > kStalled) return true;
  // The kernel's own count misses a program that polls for room. Autotuning keeps a buffer at thrice what is in flight,
  // but only for a program that has filled it, which one without a core to spare may never do.
  const bool never_waits =
      evidence.cpu_share >= kFullCore && evidence.trace.is_usable() && evidence.trace.backlogged == 0;
  return !never_waits && fills_window(in_flight, evidence.sample.send_buffer.size);
}

/// The program keeps TCP busy, and no buffer is in the way.
Diagnosis limit_on_path(const Evidence& evidence, const Diagnosis& figures, bool queue) {
  const Sample& sample = evidence.sample;
  const tcp_info& info = sample.info;
  Diagnosis link = concluded(figures, Cause::link);
  if (tolerates_loss(sample.congestion)) {
    if (figures.loss >= kLossThatNeedsSack && (info.tcpi_options & TCPI_OPT_SACK) == 0) {
      return concluded(figures, Cause::sack);
    }
    if (evidence.still_climbs && !queue) return sure_if(false, link);
    // bbr keeps the queue short. It paces at the link's rate once it has found that, and at thrice its own until then.
    const double pace = std::max(evidence.trace.mean(&Trace::pacing_rate), static_cast<double>(info.tcpi_pacing_rate));
    return sure_if(figures.rate >= 0.6 * pace || (queue && figures.rate >= 0.3 * pace), link);
  }
  const double window = figures.rate * figures.rtt.count() / std::max(1U, info.tcpi_snd_mss);
  if (queue) return sure_if(static_cast<double>(info.tcpi_bytes_acked) >= 4 * figures.in_flight(), link);
  // A small window has delayed ACKs to lengthen its round trip. A large one has only a queue, if a short one.
  if (evidence.trace.is_usable() && window >= 25 && figures.queue() > figures.base_rtt / 8 + 3ms &&
      !link_rests(evidence, figures)) {
    return sure_if(static_cast<double>(info.tcpi_bytes_acked) >= 4 * figures.in_flight(), link);
  }

  // Random loss holds the window near the inverse of its square root. A queue that overflows loses far more at once.
  const bool explains_window = figures.loss * window * window < 30;
  const Diagnosis loss = concluded(figures, Cause::loss);
  if (is_lossy(figures.loss) && explains_window) {
    // Jitter lengthens the round trip a little too, but so does a short queue that is full.
    const bool recurs = info.tcpi_total_retrans >= 3;
    if (is_slightly_queued(figures) && figures.loss < 0.002) return sure_if(false, link);
    return sure_if(recurs, loss);
  }
  if (is_slightly_queued(figures))
    return sure_if(figures.rate * figures.rtt.count() >= 0.6 * info.tcpi_snd_cwnd * info.tcpi_snd_mss, link);
  // A window that is all in flight with no queue has yet to grow to the path's size.
  if (figures.base_rtt < 2ms) return link;
  return sure_if(false, is_lossy(figures.loss) && growth(evidence, &tcp_info::tcpi_total_retrans) > 0 ? loss : link);
}

Diagnosis figures_of_sending(const Evidence& evidence) {
  const Sample& sample = evidence.sample;
  const Trace& trace = evidence.trace;
  Diagnosis figures{.base_rtt = std::min<Seconds>(sample.min_rtt(), evidence.path_rtt), .rtt = sample.rtt()};
  if (trace.is_usable()) figures.rtt = Seconds(trace.mean(&Trace::rtt));
  figures.silence = std::chrono::milliseconds{sample.info.tcpi_last_ack_recv};
  figures.ssh = evidence.ssh;
  figures.marked = marks_as_bulk(sample.tos);
  figures.fixed_buffer = sample.send_buffer.fixed;
  figures.keys = evidence.steered;
  figures.steered = evidence.steered.sending() || (trace.capped > 0 && !evidence.has_autos_ceiling);
  if (evidence.period <= Seconds::zero()) return figures;
  const std::uint64_t before = evidence.earlier ? evidence.earlier->bytes_delivered() : 0;
  figures.rate = static_cast<double>(std::max(sample.bytes_delivered(), before) - before) / evidence.period.count();
  figures.loss = loss_of(evidence);
  if (evidence.has_autos_ceiling) return figures;
  // A ceiling that is steered moves all the time.
  figures.ceiling = trace.is_usable() && trace.capped >= trace.samples / 2
                        ? trace.ceiling / trace.capped
                        : static_cast<double>(sample.info.tcpi_max_pacing_rate);
  return figures;
}

}  // namespace

Diagnosis diagnose(const Evidence& evidence) {
  const Sample& sample = evidence.sample;
  const tcp_info& info = sample.info;
  Diagnosis figures = figures_of_sending(evidence);
  if (evidence.period <= Seconds::zero()) return figures;
  if (const auto hang = hang_in_sending(evidence, figures)) return *hang;
  if (const auto stall = stall_in(evidence, figures)) return *stall;

  const bool peer_stalls = share_of_period(evidence, &tcp_info::tcpi_rwnd_limited) > kStalled;
  const bool moved = figures.rate * evidence.period.count() >= kLeastBytes;
  const bool converses = is_dialogue(evidence);
  if (!moved && info.tcpi_notsent_bytes < kLeastBytes && !peer_stalls)
    return converses ? concluded(figures, Cause::round_trips) : figures;
  if (figures.ceiling > 0 && figures.rate >= 0.85 * figures.ceiling) return concluded(figures, Cause::max_rate);

  // Of only two round trips the shorter counts, so that one late acknowledgement does not pass for a queue.
  const Seconds shorter_rtt = std::min(sample.rtt(), evidence.earlier.value_or(sample).rtt());
  const bool queue = is_queued(evidence.trace.is_usable() ? figures.rtt : shorter_rtt, figures.base_rtt);
  const double pressure = pressure_of(evidence, figures, queue);
  const auto window = full_ssh_window(evidence, figures, growth(evidence, &tcp_info::tcpi_data_segs_in));
  if (window && (window->window == kSshWindow || pressure < 0.5)) return *window;
  if (evidence.cpu_share >= kFullCore && figures.base_rtt < kSameMachine) return concluded(figures, Cause::cpu);

  if (const auto held = full_peer_window(evidence, figures, queue)) return *held;
  if (has_full_send_buffer(evidence, figures, queue)) return concluded(figures, Cause::buffer);

  // A ceiling that follows the delay is not always reached. Any other is not the limit if a queue builds below it.
  const bool follows_delay = evidence.steered.max_delay != kUnlimited;
  if (figures.ceiling > 0 && pressure >= 0.5 && (follows_delay || !queue) &&
      figures.rate >= (follows_delay ? 0.4 : 0.7) * figures.ceiling) {
    return concluded(figures, Cause::max_rate);
  }
  if (pressure >= 0.75) {
    const Diagnosis path = limit_on_path(evidence, figures, queue);
    return sure_if(path.sure && moved, path);
  }
  // The CPU comes last, since on a busy machine a program waits for a core even while the network is its limit.
  if (evidence.cpu_share >= kFullCore) return concluded(figures, Cause::cpu);
  if (converses) return concluded(figures, Cause::round_trips);
  // ssh empties its socket whatever the reader behind it does, and then has this end wait.
  const Waits& waits = evidence.waits;
  if (waits.far_end + (waits.peer_sets_the_pace() ? waits.prompted : 0s) > waits.total() / 2)
    return concluded(figures, Cause::receiver, true);
  // A long backlog for a part of the period is also what the start or the end of a transfer looks like.
  const bool long_backlog = evidence.trace.mean(&Trace::unsent) > std::max(2 * kLeastBytes, figures.in_flight() / 2);
  return sure_if(pressure <= (long_backlog ? 0.2 : 0.6), concluded(figures, Cause::program));
}

}  // namespace nagle::rules
