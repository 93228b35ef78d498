#include "diagnose/diagnose.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/format.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr double kLeastBytes = 16 * 1024;
/// Below this, loss holds no sender back on any path that ssh's window could fill.
constexpr double kLeastLoss = 0.0002;
/// A limit counts once it stalls the sender for this part of the period.
constexpr double kStalled = 0.25;
/// A window is never quite full: what has arrived takes a while to be handed back.
constexpr double kFullWindow = 0.6;
constexpr double kFullCore = 0.85;

double growth(const Evidence& evidence, auto tcp_info::*counter) {
  return static_cast<double>(evidence.info.*counter - (evidence.earlier ? (*evidence.earlier).*counter : 0));
}

double share_of_period(const Evidence& evidence, auto tcp_info::*microseconds) {
  return growth(evidence, microseconds) / 1e6 / evidence.period.count();
}

/// A sender that loss holds back sends so little that a short period may see none, so its whole life counts then.
double loss_of(const Evidence& evidence) {
  const double again = growth(evidence, &tcp_info::tcpi_total_retrans);
  if (again > 0) return again / std::max(again, growth(evidence, &tcp_info::tcpi_data_segs_out));
  return evidence.info.tcpi_total_retrans / std::max<double>(1, evidence.info.tcpi_data_segs_out);
}

/// Whether TCP had more to send than it dared to.
bool has_backlog(const Evidence& evidence) {
  // At a connection's end the queue is empty, but the kernel still has its last rate sample that was not idle.
  if (!evidence.earlier) return evidence.info.tcpi_notsent_bytes > 1 || !evidence.info.tcpi_delivery_rate_app_limited;
  return evidence.info.tcpi_notsent_bytes > 0 && evidence.earlier->tcpi_notsent_bytes > 0;
}

/// Judged by the shorter of the round trips, so that one late acknowledgement does not pass for a queue.
bool has_queue(const Evidence& evidence, const Diagnosis& figures) {
  const std::chrono::microseconds rtt(
      std::min(evidence.info.tcpi_rtt, evidence.earlier.value_or(evidence.info).tcpi_rtt));
  return is_queued(rtt, figures.base_rtt);
}

Diagnosis concluded(Diagnosis figures, Cause cause, std::string cure = "", bool far_end = false) {
  figures.cause = cause;
  figures.cure = std::move(cure);
  figures.far_end = far_end;
  return figures;
}

Diagnosis blame_the_path(const Evidence& evidence, const Diagnosis& figures) {
  const bool lossy = figures.loss >= kLeastLoss && !has_queue(evidence, figures);
  const bool shrugs_off_loss = evidence.congestion.starts_with("bbr");
  if (lossy && !shrugs_off_loss) return concluded(figures, Cause::loss, "congestion=bbr");
  if (figures.loss >= 0.005 && shrugs_off_loss && (evidence.info.tcpi_options & TCPI_OPT_SACK) == 0) {
    return concluded(figures, Cause::sack);
  }
  return concluded(figures, Cause::link, marks_as_bulk(evidence.tos) ? "tos=none" : "");
}

}  // namespace

std::string_view cause_word(Cause cause) {
  switch (cause) {
    case Cause::idle: return "idle";
    case Cause::program: return "program";
    case Cause::cpu: return "cpu";
    case Cause::ssh_window: return "ssh-window";
    case Cause::buffer: return "buffer";
    case Cause::receiver: return "receiver";
    case Cause::max_rate: return "max-rate";
    case Cause::loss: return "loss";
    case Cause::sack: return "sack";
    case Cause::marking: return "marking";
    case Cause::packets: return "packets";
    case Cause::link: return "link";
  }
  return "";
}

Diagnosis diagnose(const Evidence& evidence) {
  const tcp_info& info = evidence.info;
  Diagnosis figures;
  figures.rtt = std::chrono::microseconds(info.tcpi_rtt);
  figures.base_rtt = std::chrono::microseconds(std::min(info.tcpi_min_rtt, info.tcpi_rtt));
  if (evidence.period <= Seconds::zero()) return figures;
  const double delivered =
      std::max(0.0, bytes_delivered(info) - bytes_delivered(evidence.earlier.value_or(tcp_info{})));
  figures.rate = delivered / evidence.period.count();
  figures.loss = loss_of(evidence);

  const bool peer_stalls = share_of_period(evidence, &tcp_info::tcpi_rwnd_limited) > kStalled;
  if (delivered < kLeastBytes && info.tcpi_notsent_bytes < kLeastBytes && !peer_stalls) return figures;
  figures.ceiling = static_cast<double>(info.tcpi_max_pacing_rate);
  if (figures.ceiling > 0 && figures.rate >= 0.85 * figures.ceiling) return concluded(figures, Cause::max_rate);

  const double in_flight = figures.rate * figures.base_rtt.count();
  if (evidence.ssh && in_flight >= kFullWindow * kSshWindow) return concluded(figures, Cause::ssh_window);
  const bool wants_cpu = evidence.cpu_share >= kFullCore;
  if (wants_cpu && figures.base_rtt < kSameMachine) return concluded(figures, Cause::cpu);

  // With a standing queue the path is full, and a larger buffer would only lengthen the queue.
  const bool queue = has_queue(evidence, figures);
  if (peer_stalls && (!queue || info.tcpi_snd_wnd < info.tcpi_snd_mss)) {
    // A peer that keeps up offers its whole buffer each round trip; a slow one offers next to nothing.
    const bool window_is_used =
        figures.base_rtt > 1ms && info.tcpi_snd_wnd >= 4 * info.tcpi_snd_mss && in_flight >= 0.5 * info.tcpi_snd_wnd;
    return concluded(figures, window_is_used ? Cause::buffer : Cause::receiver, "", true);
  }
  // The kernel's own count misses a program that polls for room. Autotuning keeps a buffer at thrice what is in flight.
  const bool fills_buffer = evidence.send_buffer > 0 && in_flight >= kFullWindow * evidence.send_buffer;
  if (!queue && (fills_buffer || share_of_period(evidence, &tcp_info::tcpi_sndbuf_limited) > kStalled)) {
    return concluded(figures, Cause::buffer, evidence.send_buffer_fixed ? "sndbuf=auto" : "");
  }

  const bool busy = share_of_period(evidence, &tcp_info::tcpi_busy_time) > 0.5;
  // Delayed acknowledgements lengthen the round trip too, but only while a segment or two is out.
  const bool fills_queue = queue && figures.rate * figures.rtt.count() > 8.0 * info.tcpi_snd_mss;
  if (busy && (fills_queue || has_backlog(evidence))) return blame_the_path(evidence, figures);
  // Only now: on a busy machine a program waits for a core even while the network is what holds it back.
  return concluded(figures, wants_cpu ? Cause::cpu : Cause::program);
}

Diagnosis diagnose_download(const Evidence& evidence) {
  const tcp_info& info = evidence.info;
  Diagnosis figures;
  figures.base_rtt = std::chrono::microseconds(std::min(info.tcpi_min_rtt, info.tcpi_rtt));
  // A receiver sends too little to keep its own estimate fresh, but it times the echoes of its timestamps.
  figures.rtt = std::max<Seconds>(figures.base_rtt, std::chrono::microseconds(info.tcpi_rcv_rtt));
  if (evidence.period <= Seconds::zero()) return figures;
  figures.rate = growth(evidence, &tcp_info::tcpi_bytes_received) / evidence.period.count();
  figures.loss = info.tcpi_rcv_ooopack / std::max<double>(1, info.tcpi_data_segs_in);
  if (figures.rate == 0) return figures;

  const double in_flight = figures.rate * figures.base_rtt.count();
  if (evidence.ssh && in_flight >= kFullWindow * kSshWindow) return concluded(figures, Cause::ssh_window);
  const bool wants_cpu = evidence.cpu_share >= kFullCore;
  if (wants_cpu && figures.base_rtt < kSameMachine) return concluded(figures, Cause::cpu);
  if (is_queued(figures.rtt, figures.base_rtt)) return concluded(figures, Cause::link);
  if (figures.base_rtt > 1ms && in_flight >= kFullWindow * info.tcpi_rcv_ssthresh)
    return concluded(figures, Cause::buffer);
  if (figures.loss >= 0.01) return concluded(figures, Cause::loss, "", true);
  return concluded(figures, wants_cpu ? Cause::cpu : Cause::program, "", !wants_cpu);
}

double bytes_delivered(const tcp_info& info) {
  // Without SACK the kernel counts duplicate acknowledgements in tcpi_sacked, each of which is a segment too.
  return static_cast<double>(info.tcpi_bytes_acked) + static_cast<double>(info.tcpi_sacked) * info.tcpi_snd_mss;
}

std::string explain(const Diagnosis& diagnosis) {
  const std::string rate = format_rate(diagnosis.rate);
  const std::string base_rtt = format_time(diagnosis.base_rtt);
  const std::string loss = fmt::format("{:.2f}%", diagnosis.loss * 100);
  switch (diagnosis.cause) {
    case Cause::idle: return "Too little was sent to tell what limits it.";
    case Cause::program: return fmt::format("The network would take more than the {} that the program hands it.", rate);
    case Cause::cpu: return fmt::format("The CPU is the limit, at {}: the network would take more.", rate);
    case Cause::ssh_window:
      return fmt::format("ssh keeps at most 2 MiB in flight, which over a round trip of {} allows {} at best.",
                         base_rtt, format_rate(kSshWindow / diagnosis.base_rtt.count()));
    case Cause::buffer:
      return fmt::format("The {} buffer lets only about {} be in flight, which over a round trip of {} gives {}.",
                         diagnosis.far_end ? "far end's socket" : "socket's",
                         format_bytes(diagnosis.rate * diagnosis.base_rtt.count()), base_rtt, rate);
    case Cause::receiver: return fmt::format("The far end reads only {}, and TCP waits for it.", rate);
    case Cause::max_rate:
      return fmt::format("The socket's own ceiling (max_rate) is {}.", format_rate(diagnosis.ceiling));
    case Cause::loss:
      return fmt::format("The path loses packets ({} were sent again), and the sender takes that for congestion.",
                         loss);
    case Cause::sack:
      return fmt::format("Selective acknowledgements (SACK) are off, so the {} of packets lost are slow to repair.",
                         loss);
    case Cause::marking:
      return fmt::format("The packets are marked as bulk, and something on the path holds such packets to {}.", rate);
    case Cause::packets: return fmt::format("The path is slow for small packets, which hold it to {}.", rate);
    case Cause::link:
      if (diagnosis.rtt < diagnosis.base_rtt * 1.4) return fmt::format("The link is full at {}.", rate);
      return fmt::format("The link is full at {}: a queue builds, and the round trip grows from {} to {}.", rate,
                         base_rtt, format_time(diagnosis.rtt));
  }
  return "";
}

std::string explain_without_rate(const Diagnosis& diagnosis) {
  switch (diagnosis.cause) {
    case Cause::cpu: return "The CPU is the limit: the network would take more.";
    case Cause::buffer: return "A socket buffer is too small for the round trip.";
    case Cause::receiver: return "The far end reads slowly, and TCP waits for it.";
    case Cause::marking: return "The packets are marked as bulk, and something on the path holds such packets back.";
    case Cause::packets: return "The path is slow for small packets.";
    case Cause::link: return "The link is full while the command sends.";
    case Cause::program: return "The network would take more than the program hands it.";
    default: return explain(diagnosis);
  }
}

bool is_ssh(std::string_view program) { return program == "ssh" || program == "sshd" || program == "sshd-session"; }

}  // namespace nagle
