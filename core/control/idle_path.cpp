#include "control/idle_path.hpp"

#include <utility>

#include "control/predicates.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;

bool is_in_slow_start(const tcp_info& info) {
  return info.tcpi_snd_cwnd < info.tcpi_snd_ssthresh && info.tcpi_ca_state < TCP_CA_Recovery;
}

bool is_held_by_window(const Period& period, const Sample& sample) {
  const tcp_info& info = sample.info;
  if (info.tcpi_notsent_bytes > 0) return fills_window(info.tcpi_unacked, info.tcpi_snd_cwnd);
  // A file that fits the send buffer leaves while the program waits, so only the totals tell how it went.
  return sample.offered > 0 && period.rounds >= 2 &&
         (period.lost > 0 || period.sent >= 0.5 * info.tcpi_snd_cwnd * period.rounds);
}

/// The least window that cubic works with fills a slow path of a few packets, and bbr could not be held below that. The
/// packets that wait there are so few that they pass for jitter.
bool fills_a_tiny_path(const Period& period, bool has_overflowed) {
  return period.packet_time > 4500us && period.min_rtt < Period::kFewPackets * period.packet_time &&
         (has_overflowed || period.added_rtt > period.packet_time);
}

/// Losses that come one by one leave a window of about 1.2 over the root of their share. Above 3 over that root, they
/// came together, as they did if no path loses so much of its own.
bool is_burst(const Period& period, const Sample& sample) {
  const double window = sample.info.tcpi_snd_cwnd;
  if (period.lost >= 6 && period.loss() > 3 * PathLoss::kHighest) return true;
  return period.lost > std::max(3.0, period.rounds) && window * root<2>(period.loss()) > 3;
}

}  // namespace

void IdlePath::count_losses(const Period& period, const Sample& sample, PathLoss& loss) {
  constexpr double kRoundsOfAPast = 50;
  constexpr double kMostCounted = PathLoss::kLossesOfProof / 2;
  const bool is_past = !std::exchange(has_begun_, true) && period.rounds > kRoundsOfAPast;
  // A burst's losses go on showing for a round trip.
  const bool is_tail = std::exchange(was_burst_, is_burst(period, sample)) && period.lost > 0;
  const bool burst = was_burst_ || is_tail;
  const bool was_full = burst || period.had_queue();
  has_seen_burst_ = has_seen_burst_ || burst;
  if (period.lost > 0) last_loss_was_lone_ = !was_full;
  if (period.had_queue() || (burst && period.loss() > PathLoss::kHighest)) return;
  // Nobody watched the queue in a connection's past, and a small burst may be chance. Both are a hint and no proof.
  const double weight = (is_past || burst) && period.lost > kMostCounted ? kMostCounted / period.lost : 1;
  loss.learn(period, weight);
}

bool IdlePath::advance(const Period& period, const Sample& sample, PathLoss& loss) {
  count_losses(period, sample, loss);
  peak_rtt_ = std::max(peak_rtt_, period.peak_rtt);
  // With no loss to explain the small window, even a slight queue means that the path is full.
  const bool has_queue = period.exceeds(period.last_rtt, last_loss_was_lone_ || loss.is_proven() ? 0.1 : 0.02);
  if (has_queue || fills_a_tiny_path(period, has_seen_burst_) || is_in_slow_start(sample.info) ||
      !is_held_by_window(period, sample)) {
    idle_rounds_ = 0;
    return false;
  }
  idle_rounds_ += period.had_queue() ? 0.5 : period.rounds;

  // A neighbour's deep queue seems empty for a while after each of its losses. Otherwise three round trips are enough,
  // or one where they are long.
  had_full_queue_ = had_full_queue_ || (was_burst_ && period.added_rtt > 0.1 * period.min_rtt);
  const bool may_be_anothers_dip = (had_full_queue_ || period.exceeds(peak_rtt_, 0.3)) && !last_loss_was_lone_;
  if (idle_rounds_ < (may_be_anothers_dip ? 8 : std::clamp(200ms / Span(sample.rtt()), 1.0, 3.0))) return false;
  idle_rounds_ = 0;
  return true;
}

bool Pauses::advance(const Sample& sample) {
  constexpr std::uint32_t kWindowWorthKeeping = 20;  // a round trip of slow start
  const tcp_info& info = sample.info;
  if (info.tcpi_unacked == 0 && info.tcpi_last_data_sent * 1ms > info.tcpi_rto * 1us &&
      info.tcpi_snd_cwnd >= kWindowWorthKeeping) {
    is_paused_ = true;
  }
  if (!is_paused_ || info.tcpi_notsent_bytes + sample.offered < 2 * info.tcpi_snd_mss) return false;
  is_paused_ = false;
  last_ = sample.time;
  return true;
}

}  // namespace nagle
