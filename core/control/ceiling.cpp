#include "control/ceiling.hpp"

namespace nagle {
namespace {

/// What cubic keeps of its window after a loss.
constexpr double kCubicKeeps = 0.7;
/// Enough to drain a queue, and to let a new neighbour show itself.
constexpr double kLeastCut = 0.06;
/// In round trips. A writer that fills its buffer gives a sample only every six or so.
constexpr double kShortestRecovery = 12;

/// The rate at which the path was full.
double full_rate(const Period& period, const Sample& sample, const PathLoss& loss, double in_force) {
  const double delivered = std::max(period.rate, static_cast<double>(sample.bbr_rate)) / (1 - loss.share());
  if (period.is_full_time) return std::min(delivered, in_force);
  // A flight that is shorter than a round trip leaves faster than its mean rate shows.
  const double paced = static_cast<double>(sample.info.tcpi_pacing_rate) * (1 - period.loss());
  return std::min(std::clamp(paced, delivered, 1.5 * delivered), in_force);
}

/// A blocked writer gives the next sample once a third of its buffer has left. Until then nobody raises the ceiling.
double least_level(const Period& period, const Sample& sample) {
  const Span longest_drain = std::max<Span>(std::chrono::seconds{6}, 40 * period.min_rtt);
  return std::max(sample.info.tcpi_notsent_bytes / longest_drain.count(), 4 * period.mss / period.min_rtt.count());
}

}  // namespace

double Ceiling::at(Time time) const {
  constexpr double kEndsAt = 2;  // times the level
  if (level_ == 0) return kNone;
  const double past = std::max(Span(time - start_) / recovery_, 0.0) - 1;
  const double share = 1 + cut_ * past * past * past;
  return share < kEndsAt ? level_ * share : kNone;
}

double Ceiling::room_for_neighbour(const Period& period, const PathLoss& loss) const {
  const double window = period.window_at(level_);
  return std::max(loss.cubic_window(window) / window / 2, kLeastCut);
}

/// The shorter of its two ways of growing: K of RFC 9438, and Reno's half a segment in each round trip.
Span Ceiling::neighbours_recovery(const Period& period, const PathLoss& loss) const {
  constexpr double kCubicScale = 0.4;
  constexpr double kRenoGrowth = 0.53;
  const double given_up = (1 - kCubicKeeps) * loss.cubic_window(period.window_at(level_));
  const Span own_time = std::min(Span(root<3>(given_up / kCubicScale)), given_up / kRenoGrowth * period.min_rtt);
  return std::max(own_time, kShortestRecovery * period.min_rtt);
}

void Ceiling::back_off(Congestion sign, const Period& period, const Sample& sample, const PathLoss& loss,
                       double in_force) {
  const double last_level = level_;
  level_ = std::max(full_rate(period, sample, loss, in_force), least_level(period, sample));
  start_ = sample.time;
  cut_ = kLeastCut;
  if (sign == Congestion::queue || sign == Congestion::slower_link) {
    recovery_ = kShortestRecovery * period.min_rtt;
    return;
  }
  recovery_ = neighbours_recovery(period, loss);

  // A path that is full below its last level has another sender on it. One that is full at the same level has none.
  const bool is_contested = in_force < 0.98 * last_level && (period.is_full_time || !loss.is_proven());
  const bool is_as_before = level_ > 0.97 * last_level && level_ < 1.1 * last_level;
  if (!is_contested && (is_as_before || !period.is_full_time)) return;
  // The window that cubic gives up includes its part of the queue, which carried nothing.
  cut_ = std::max(1 - kCubicKeeps * (period.peak_rtt / period.min_rtt), kLeastCut);
  if (!is_contested || sign != Congestion::excess_loss) cut_ = std::min(cut_, room_for_neighbour(period, loss));
}

void Ceiling::relax(const Period& period, Time time, const PathLoss& loss) {
  start_ = time;
  cut_ = std::min(cut_, room_for_neighbour(period, loss));
  recovery_ = neighbours_recovery(period, loss);
}

}  // namespace nagle
