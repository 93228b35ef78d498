#include "control/period.hpp"

#include <utility>

namespace nagle {
namespace {

using namespace std::chrono_literals;

/// On a radio the smoothed round trip lies above the least by a few times its variation, with no queue at all. Behind a
/// standing queue it hardly varies.
Span rtt_without_jitter(const Sample& sample) {
  constexpr int kVariationsOfJitter = 3;
  constexpr Span kMostJitter = 40ms;
  const Span jitter = std::min<Span>(kVariationsOfJitter * sample.info.tcpi_rttvar * 1us, kMostJitter);
  return std::max<Span>(sample.rtt() - jitter, sample.min_rtt());
}

}  // namespace

std::optional<Period> PeriodMeter::advance(const Sample& sample, double least_rounds) {
  constexpr Span kShortestRound = 10ms;  // the kernel counts busy time in timer ticks
  const tcp_info& info = sample.info;
  peak_rtt_ = std::max(peak_rtt_, rtt_without_jitter(sample));
  const Span round = std::max<Span>(sample.rtt(), kShortestRound);
  const Span busy = (info.tcpi_busy_time - busy_us_) * 1us;
  const Span length = start_ == Time{} ? busy : Span(sample.time - start_);
  if (length < least_rounds * round || info.tcpi_delivered == delivered_ || busy == Span{}) return std::nullopt;

  // A retransmission that proves needless is taken off the kernel's count later, so that count can fall.
  const auto lost = std::max(static_cast<std::int32_t>(sample.segments_lost() - lost_), 0);
  const std::uint64_t held_us = info.tcpi_rwnd_limited + info.tcpi_sndbuf_limited;
  const Span free_to_send = busy - (held_us - std::exchange(held_us_, held_us)) * 1us;
  const bool has_flight = info.tcpi_unacked > 0;
  const bool has_backlog = info.tcpi_notsent_bytes > 0;
  const double delivered = info.tcpi_delivered - std::exchange(delivered_, info.tcpi_delivered);
  Period period{.sent = delivered + lost,
                .lost = static_cast<double>(lost),
                .rate = delivered * info.tcpi_snd_mss / (busy > 0.8 * length ? length : busy).count(),
                .rounds = busy / round,
                .mss = static_cast<double>(info.tcpi_snd_mss),
                .min_rtt = std::max<Span>(sample.min_rtt(), 1ms),
                .peak_rtt = std::exchange(peak_rtt_, {}),
                .last_rtt = rtt_without_jitter(sample),
                .added_rtt = sample.rtt() - sample.min_rtt(),
                .is_unbroken = std::exchange(had_flight_, has_flight) && has_flight && busy > 0.8 * length,
                .is_full_time = std::exchange(had_backlog_, has_backlog) && has_backlog && free_to_send > 0.8 * length};
  best_rate_ = std::max(best_rate_, period.rate);
  if (period.is_full_time) least_added_rtt_ = std::min(least_added_rtt_, period.added_rtt);
  period.packet_time = Span(period.mss / best_rate_);
  period.is_wired = least_added_rtt_ < period.time_of(1.5);
  lost_ += static_cast<std::uint32_t>(lost);
  busy_us_ = info.tcpi_busy_time;
  start_ = sample.time;
  return period;
}

}  // namespace nagle
