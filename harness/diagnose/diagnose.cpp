#include "diagnose/diagnose.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/format.hpp"

namespace nagle {
namespace {

constexpr double kLeastBytes = 16 * 1024;
/// A limit counts once it stalls the sender for this part of the period.
constexpr double kStalled = 0.25;
constexpr double kFullCore = 0.85;
/// Without SACK, TCP repairs one loss in each round trip. That is a limit only if losses are this common.
constexpr double kLossThatNeedsSack = 0.005;
/// A receiver cannot count losses. It sees the segments that arrive out of order, of which each loss causes many.
constexpr double kOutOfOrderUnderLoss = 0.01;

double growth(const Evidence& evidence, auto tcp_info::*counter) {
  return static_cast<double>(evidence.sample.info.*counter - (evidence.earlier ? evidence.earlier->info.*counter : 0));
}

double share_of_period(const Evidence& evidence, auto tcp_info::*microseconds) {
  return growth(evidence, microseconds) / 1e6 / evidence.period.count();
}

/// A sender that loss slows down sends so little that a short period may see no loss. Its whole life counts then.
double loss_of(const Evidence& evidence) {
  const double again = growth(evidence, &tcp_info::tcpi_total_retrans);
  if (again > 0) return again / std::max(again, growth(evidence, &tcp_info::tcpi_data_segs_out));
  return evidence.sample.info.tcpi_total_retrans / std::max<double>(1, evidence.sample.info.tcpi_data_segs_out);
}

/// Whether data was waiting for TCP to send it.
bool has_backlog(const Evidence& evidence) {
  const tcp_info& info = evidence.sample.info;
  // At a connection's end the queue is empty, but the kernel remembers whether the program limited its last rate.
  if (!evidence.earlier) return info.tcpi_notsent_bytes > 1 || !info.tcpi_delivery_rate_app_limited;
  // A transfer's first and last periods have an empty queue at one bound. A long queue at the other one counts then.
  const auto [shorter, longer] = std::minmax(info.tcpi_notsent_bytes, evidence.earlier->info.tcpi_notsent_bytes);
  return shorter > 0 || longer >= std::max(kLeastBytes, growth(evidence, &tcp_info::tcpi_bytes_acked) / 2);
}

Diagnosis concluded(Diagnosis figures, Cause cause, std::string cure = "", bool far_end = false) {
  figures.cause = cause;
  figures.cure = std::move(cure);
  figures.far_end = far_end;
  return figures;
}

/// The limits inside the program that explain a rate in either direction, whatever the counters say of the path.
std::optional<Cause> limit_in_program(const Evidence& evidence, const Diagnosis& figures) {
  if (evidence.ssh && fills_window(figures.in_flight(), kSshWindow)) return Cause::ssh_window;
  if (evidence.cpu_share >= kFullCore && figures.base_rtt < kSameMachine) return Cause::cpu;
  return std::nullopt;
}

Diagnosis limit_on_path(const Sample& sample, const Diagnosis& figures, bool queue) {
  const bool tolerant = tolerates_loss(sample.congestion);
  if (is_lossy(figures.loss) && !queue && !tolerant) return concluded(figures, Cause::loss, "congestion=bbr");
  const bool sack = (sample.info.tcpi_options & TCPI_OPT_SACK) != 0;
  if (figures.loss >= kLossThatNeedsSack && tolerant && !sack) return concluded(figures, Cause::sack);
  return concluded(figures, Cause::link, marks_as_bulk(sample.tos) ? "tos=none" : "");
}

}  // namespace

std::string_view cause_word(Cause cause) {
  constexpr std::array kWords{"idle",     "program", "cpu",  "ssh-window", "buffer",  "receiver",
                              "max-rate", "loss",    "sack", "marking",    "packets", "link"};
  static_assert(kWords.size() == static_cast<std::size_t>(Cause::link) + 1);
  return kWords.at(static_cast<std::size_t>(cause));
}

Diagnosis diagnose(const Evidence& evidence) {
  const Sample& sample = evidence.sample;
  const tcp_info& info = sample.info;
  Diagnosis figures{.base_rtt = sample.min_rtt(), .rtt = sample.rtt()};
  if (evidence.period <= Seconds::zero()) return figures;
  const std::uint64_t before = evidence.earlier ? evidence.earlier->bytes_delivered() : 0;
  const auto delivered = static_cast<double>(std::max(sample.bytes_delivered(), before) - before);
  figures.rate = delivered / evidence.period.count();
  figures.loss = loss_of(evidence);

  const bool peer_stalls = share_of_period(evidence, &tcp_info::tcpi_rwnd_limited) > kStalled;
  if (delivered < kLeastBytes && info.tcpi_notsent_bytes < kLeastBytes && !peer_stalls) return figures;
  figures.ceiling = static_cast<double>(info.tcpi_max_pacing_rate);
  if (figures.ceiling > 0 && figures.rate >= 0.85 * figures.ceiling) return concluded(figures, Cause::max_rate);
  if (const auto cause = limit_in_program(evidence, figures)) return concluded(figures, *cause);

  // With a standing queue the path is full, and a larger buffer would only lengthen the queue. The shorter of the two
  // round trips counts, so that one late acknowledgement does not pass for a queue.
  const bool queue = is_queued(std::min(sample.rtt(), evidence.earlier.value_or(sample).rtt()), figures.base_rtt);
  if (peer_stalls && (!queue || info.tcpi_snd_wnd < info.tcpi_snd_mss)) {
    // A peer that keeps up offers its whole buffer each round trip; a slow one offers next to nothing.
    const bool window_is_used = figures.base_rtt > 1ms && info.tcpi_snd_wnd >= 4 * info.tcpi_snd_mss &&
                                fills_window(figures.in_flight(), info.tcpi_snd_wnd);
    return concluded(figures, window_is_used ? Cause::buffer : Cause::receiver, "", true);
  }
  // A whole run includes the program's start, when nothing is in flight, so there only the busy time counts.
  const double busy_share = share_of_period(evidence, &tcp_info::tcpi_busy_time);
  const bool busy = busy_share > 0.5;
  const double in_flight = figures.in_flight() / (busy && !evidence.earlier ? busy_share : 1);
  // The kernel's own count misses a program that polls for room. Autotuning keeps a buffer at thrice what is in flight.
  if (!queue && (fills_window(in_flight, sample.send_buffer.size) ||
                 share_of_period(evidence, &tcp_info::tcpi_sndbuf_limited) > kStalled)) {
    return concluded(figures, Cause::buffer, sample.send_buffer.fixed ? "sndbuf=auto" : "");
  }

  // Delayed acknowledgements lengthen the round trip too, but only while a segment or two is in flight.
  const bool fills_queue = queue && figures.rate * figures.rtt.count() > 8.0 * info.tcpi_snd_mss;
  if (busy && (fills_queue || has_backlog(evidence))) return limit_on_path(sample, figures, queue);
  // The CPU comes last, since on a busy machine a program waits for a core even while the network is its limit.
  return concluded(figures, evidence.cpu_share >= kFullCore ? Cause::cpu : Cause::program);
}

Diagnosis diagnose_download(const Evidence& evidence) {
  const tcp_info& info = evidence.sample.info;
  Diagnosis figures{.base_rtt = evidence.sample.min_rtt()};
  // A receiver sends too little to keep its own estimate fresh, but it times the echoes of its timestamps.
  figures.rtt = std::max<Seconds>(figures.base_rtt, std::chrono::microseconds(info.tcpi_rcv_rtt));
  if (evidence.period <= Seconds::zero()) return figures;
  figures.rate = growth(evidence, &tcp_info::tcpi_bytes_received) / evidence.period.count();
  figures.loss = info.tcpi_rcv_ooopack / std::max<double>(1, info.tcpi_data_segs_in);
  if (figures.rate == 0) return figures;

  if (const auto cause = limit_in_program(evidence, figures)) return concluded(figures, *cause);
  if (is_queued(figures.rtt, figures.base_rtt)) return concluded(figures, Cause::link);
  if (figures.base_rtt > 1ms && fills_window(figures.in_flight(), info.tcpi_rcv_ssthresh)) {
    return concluded(figures, Cause::buffer);
  }
  if (figures.loss >= kOutOfOrderUnderLoss) {
    // A sender that slows down for loss has about one loss in the square of its window, and each puts a window out of
    // order. So it has a segment or two out of order in each round trip, where one that ignores loss has hundreds.
    const bool ignores_loss = info.tcpi_rcv_mss > 0 && figures.loss * figures.in_flight() / info.tcpi_rcv_mss > 40;
    return ignores_loss ? concluded(figures, Cause::link) : concluded(figures, Cause::loss, "", true);
  }
  return evidence.cpu_share >= kFullCore ? concluded(figures, Cause::cpu)
                                         : concluded(figures, Cause::program, "", true);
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
                         diagnosis.far_end ? "far end's socket" : "socket's", format_bytes(diagnosis.in_flight()),
                         base_rtt, rate);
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
      if (!is_queued(diagnosis.rtt, diagnosis.base_rtt)) return fmt::format("The link is full at {}.", rate);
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
