#include "diagnose/trace.hpp"

#include <algorithm>
#include <limits>

#include "diagnose/diagnose.hpp"

namespace nagle {
namespace {

using std::chrono::milliseconds;

/// Whether a small write waits although the windows have room, for an ACK that should have come by now.
bool holds_a_write(const Sample& sample) {
  const tcp_info& info = sample.info;
  const Seconds overdue = milliseconds{std::min(info.tcpi_last_data_sent, info.tcpi_last_ack_recv)} - sample.min_rtt();
  const std::uint64_t wanted = info.tcpi_bytes_sent - info.tcpi_bytes_retrans + info.tcpi_notsent_bytes;
  return info.tcpi_notsent_bytes > 0 && info.tcpi_notsent_bytes < info.tcpi_snd_mss && info.tcpi_unacked > 0 &&
         info.tcpi_unacked < info.tcpi_snd_cwnd && info.tcpi_ca_state == TCP_CA_Open &&
         (info.tcpi_snd_wnd == 0 || wanted <= info.tcpi_bytes_acked + info.tcpi_snd_wnd) && overdue >= 12ms &&
         overdue <= 220ms;
}

/// Whether, between the samples, the rest of a message came one delayed ACK and one round trip after its first part.
bool ends_a_stall_of_the_peer(const Sample& before, const Sample& sample) {
  const tcp_info& then = before.info;
  const tcp_info& info = sample.info;
  const Seconds tick = timer_tick();
  // The first part answers what this end sent, so it came a round trip later. A server that is merely slow sent none.
  const Seconds answered_after = milliseconds{then.tcpi_last_data_sent} - milliseconds{then.tcpi_last_data_recv};
  if (then.tcpi_unacked > 0 || then.tcpi_notsent_bytes > 0 || before.has_gap ||
      answered_after < std::max<Seconds>(before.min_rtt() - tick, 0s)) {
    return false;
  }
  // The times of the last segments show a pause only if next to none came or left before them.
  constexpr std::uint32_t kMostSegments = 3;
  if (info.tcpi_data_segs_in - then.tcpi_data_segs_in > kMostSegments ||
      info.tcpi_data_segs_out - then.tcpi_data_segs_out > kMostSegments ||
      info.tcpi_bytes_received - then.tcpi_bytes_received >= std::uint64_t{2} * info.tcpi_advmss) {
    return false;
  }
  // The next exchange may have begun since. Its first part is then not the rest of this one.
  const bool sent = info.tcpi_data_segs_out != then.tcpi_data_segs_out;
  const bool answered_again = sent && info.tcpi_unacked == 0 && info.tcpi_last_data_recv <= info.tcpi_last_data_sent;
  if (info.tcpi_data_segs_in - then.tcpi_data_segs_in < (answered_again ? 2U : 1U)) return false;
  const milliseconds ago{std::max(info.tcpi_last_data_recv, sent ? info.tcpi_last_data_sent : 0)};
  const Seconds wait = (sample.time - ago) - (before.time - milliseconds{then.tcpi_last_data_recv}) - before.min_rtt();
  const Seconds longest = std::max<Seconds>(40ms, std::chrono::microseconds{then.tcpi_ato});
  return wait >= 39ms - tick && wait <= longest + 2 * tick + 2ms;
}

}  // namespace

void Trace::add(const Sample& before, const Sample& sample) {
  const tcp_info& info = sample.info;
  const auto count = [](double& sum, bool happened) { sum += happened ? 1 : 0; };
  samples += 1;

  const bool backlog = info.tcpi_notsent_bytes >= std::min(2 * info.tcpi_snd_mss, 8U * 1024);
  count(backlogged, backlog);
  count(loaded, backlog || info.tcpi_unacked > 8);
  unsent += info.tcpi_notsent_bytes;
  rtt += Seconds(sample.rtt()).count();
  // Until the first round trip the rate is "unlimited", which would swamp the sum for good.
  constexpr std::uint64_t kUnlimitedRate = std::numeric_limits<std::uint32_t>::max();
  pacing_rate += static_cast<double>(std::min<std::uint64_t>(info.tcpi_pacing_rate, kUnlimitedRate));
  if (info.tcpi_max_pacing_rate < kUnlimitedRate) {
    capped += 1;
    ceiling += static_cast<double>(info.tcpi_max_pacing_rate);
  }
  count(ceiling_moves, sample.max_rate() != before.max_rate() && tolerates_loss(sample.congestion));
  count(full_path, sample.max_rate() == kUnlimited
                       ? tolerates_loss(sample.congestion) && is_queued(sample.rtt(), sample.min_rtt())
                       : before.max_rate() != kUnlimited && sample.max_rate() < before.max_rate());
  ack_silence += std::min(1.0, info.tcpi_last_ack_recv / 1e3);  // it is any number until the handshake is over
  peer_window += info.tcpi_snd_wnd;
  count(peer_window_cuts, info.tcpi_snd_wnd < 0.95 * before.info.tcpi_snd_wnd);
  const bool same_write = holds_a_write(before) && before.info.tcpi_data_segs_out == info.tcpi_data_segs_out;
  count(own_stalls, holds_a_write(sample) && !same_write);
  const std::uint64_t written = info.tcpi_bytes_sent - info.tcpi_bytes_retrans + info.tcpi_notsent_bytes;
  count(beyond_dropbear,
        static_cast<double>(written) > static_cast<double>(info.tcpi_bytes_acked) + 1.1 * kDropbearWindow);

  count(unread, is_far_behind(sample));
  count(gaps, sample.has_gap);
  if (!sample.has_gap) silence += info.tcpi_last_data_recv / 1e3;
  const std::uint64_t arrived = info.tcpi_bytes_received - before.info.tcpi_bytes_received;
  count(short_segments, arrived % std::max(1U, info.tcpi_rcv_mss) != 0);
  receive_rtt += info.tcpi_rcv_rtt / 1e6;
  window += info.tcpi_rcv_ssthresh;
  count(window_cuts, info.tcpi_rcv_ssthresh < before.info.tcpi_rcv_ssthresh && !is_far_behind(sample) &&
                         info.tcpi_rcv_ooopack == before.info.tcpi_rcv_ooopack);
  count(peer_stalls, ends_a_stall_of_the_peer(before, sample));
}

Trace Trace::since(const Trace& earlier) const {
  constexpr std::array kSums{&Trace::samples,
                             &Trace::backlogged,
                             &Trace::loaded,
                             &Trace::unsent,
                             &Trace::rtt,
                             &Trace::pacing_rate,
                             &Trace::capped,
                             &Trace::ceiling,
                             &Trace::own_stalls,
                             &Trace::unread,
                             &Trace::gaps,
                             &Trace::silence,
                             &Trace::receive_rtt,
                             &Trace::window,
                             &Trace::window_cuts,
                             &Trace::peer_stalls,
                             &Trace::ack_silence,
                             &Trace::peer_window,
                             &Trace::peer_window_cuts,
                             &Trace::short_segments,
                             &Trace::ceiling_moves,
                             &Trace::beyond_dropbear,
                             &Trace::full_path};
  static_assert(kSums.size() * sizeof(double) == sizeof(Trace));
  Trace difference = *this;
  for (const auto sum : kSums) difference.*sum -= earlier.*sum;
  return difference;
}

bool has_received_full_segments(const tcp_info& info) {
  return info.tcpi_rcv_mss >= 0.95 * std::min(info.tcpi_advmss, info.tcpi_snd_mss) &&
         info.tcpi_bytes_received >= info.tcpi_rcv_mss;
}

bool is_far_behind(const Sample& sample) {
  return sample.unread > 0 && sample.unread >= std::min(sample.receive_buffer.size / 8, 32U * 1024);
}

}  // namespace nagle
