// The rules for connections that hang, stall or wait for answers.
#include <algorithm>

#include "diagnose/rules.hpp"

namespace nagle::rules {
namespace {

using std::chrono::milliseconds;

bool is_full_size(double bytes, std::uint32_t mss) { return bytes >= std::min(0.85 * mss, 1240.0); }

/// How long the oldest segment has gone unacknowledged, at least. Each timeout was half as long as the next.
Seconds stuck_for(const tcp_info& info) {
  const Seconds timeout = std::chrono::microseconds{info.tcpi_rto};
  return milliseconds{info.tcpi_last_data_sent} + timeout * (1 - 1.0 / (1 << std::min<int>(info.tcpi_backoff, 16)));
}

/// The oldest segment has timed out again and again. Either its size is at fault, or nothing gets through.
Diagnosis why_stuck(const tcp_info& info, const Diagnosis& figures) {
  const bool lasting = info.tcpi_retransmits >= 3;
  const Diagnosis dead = concluded(figures, Cause::dead_peer);
  const Diagnosis mtu = concluded(figures, Cause::mtu);
  const double resent_size = static_cast<double>(info.tcpi_bytes_retrans) / std::max(1U, info.tcpi_total_retrans);
  if (!is_full_size(resent_size, info.tcpi_snd_mss)) return sure_if(lasting, dead);
  if (figures.silence < stuck_for(info) / 2) return sure_if(lasting, mtu);

  // The handshake counts as a delivery too.
  const auto acked = static_cast<double>(info.tcpi_bytes_acked);
  const double acked_size = acked / std::max(1.0, static_cast<double>(info.tcpi_delivered) - info.tcpi_sacked - 1);
  if (acked >= info.tcpi_snd_mss && acked_size > info.tcpi_snd_mss / 2.0) {
    return sure_if(lasting && (acked >= kLeastBytes || is_full_size(acked_size, info.tcpi_snd_mss)), dead);
  }
  // Only small packets have got through. A peer that answered just before the first full one is hardly dead.
  const bool answered_until_then = info.tcpi_sacked > 0 || figures.silence < stuck_for(info) * 1.2 + 1s;
  return answered_until_then ? sure_if(lasting, mtu) : sure_if(false, dead);
}

}  // namespace

std::optional<Diagnosis> hang_in_sending(const Evidence& evidence, const Diagnosis& figures) {
  const tcp_info& info = evidence.sample.info;
  const auto state = TcpState{info.tcpi_state};
  if (state == TcpState::syn_sent || (state == TcpState::closed && info.tcpi_segs_in == 0)) {
    if (info.tcpi_total_retrans == 0 && (state == TcpState::closed || evidence.period < 900ms)) return figures;
    return sure_if(info.tcpi_total_retrans >= 2 || state == TcpState::closed || evidence.period >= 1500ms,
                   concluded(figures, Cause::unreachable));
  }
  // Probes of a closed window and keep-alives are counted until one is answered.
  if (info.tcpi_probes >= 2) {
    return sure_if(info.tcpi_probes >= 3, concluded(figures, Cause::dead_peer));
  }
  if (info.tcpi_retransmits >= 2) return why_stuck(info, figures);
  // It is too early to tell, and the counters of throughput would blame loss.
  if (info.tcpi_unacked > 0 && info.tcpi_total_retrans > 0 &&
      static_cast<double>(info.tcpi_bytes_acked) < kLeastBytes &&
      growth(evidence, &tcp_info::tcpi_bytes_acked) < 2.0 * info.tcpi_snd_mss && info.tcpi_retransmits > 0) {
    return sure_if(false, why_stuck(info, figures));
  }
  return std::nullopt;
}

std::optional<Diagnosis> hang_in_receiving(const Evidence& evidence, const Diagnosis& figures) {
  const tcp_info& info = evidence.sample.info;
  const Seconds waited = milliseconds{info.tcpi_last_data_recv} - 4 * figures.base_rtt;
  if (!evidence.sample.has_gap || info.tcpi_rcv_ooopack == 0 || has_received_full_segments(info) || waited < 500ms)
    return std::nullopt;
  // By then the peer has sent the missing segment three times.
  return sure_if(waited >= 1500ms, concluded(figures, Cause::mtu));
}

std::optional<Diagnosis> stall_in(const Evidence& evidence, const Diagnosis& figures) {
  const double sent = growth(evidence, &tcp_info::tcpi_data_segs_out);
  const double bare_acks = growth(evidence, &tcp_info::tcpi_segs_out) - sent;
  // Without traffic the other way there is no exchange, and nobody waits.
  const double own = std::min(evidence.trace.own_stalls, growth(evidence, &tcp_info::tcpi_data_segs_in));
  const double peers = std::min({evidence.trace.peer_stalls, sent, bare_acks});
  const double stalls = own + peers;
  if (stalls < 2 || stalls * (40ms + figures.base_rtt) < 0.2 * evidence.period) return std::nullopt;
  const bool far_end = peers >= 2 && 3 * peers >= own;
  return sure_if(stalls >= kStallsThatCount, concluded(figures, Cause::stall, far_end));
}

bool is_dialogue(const Evidence& evidence) {
  const Waits& waits = evidence.waits;
  const Seconds trips = waits.round_trips + (waits.peer_sets_the_pace() ? 0s : waits.prompted);
  return trips > std::max(waits.total(), evidence.period) / 2;
}

}  // namespace nagle::rules
