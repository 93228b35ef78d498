#include "control/ceiling.hpp"

namespace nagle {
namespace {

/// What cubic keeps of its window after a loss.
constexpr double kCubicKeeps = 0.7;
/// Enough to drain a queue, and to let a new neighbour show itself.
constexpr double kLeastCut = 0.06;
/// However deep the queue, where a neighbour is known to be there.
constexpr double kCutInACrowd = 0.25;
/// In round trips. A writer that fills its buffer gives a sample only every six or so.
constexpr double kShortestRecovery = 12;

/// A neighbour that had to start from nothing would fill the path in so many of its recoveries.
constexpr double kRecoveriesToFill = 3;

/// The rate at which the path was full. `is_steady` unless the sender was still climbing to it.
double full_rate(const Period& period, const Sample& sample, const PathLoss& loss, bool is_steady) {
  const double delivered = std::max(period.rate, static_cast<double>(sample.bbr_rate)) / (1 - loss.share());
  // A policer's bucket lets a burst through and a radio fades, so the highest rate is not one that lasts.
  const bool is_overrun = period.loss() > (is_steady ? 1 : 2) * PathLoss::kHighest;
  if (period.is_full_time && period.rounds > 2 && is_overrun)
    return std::min(delivered, 1.05 * period.rate / (1 - loss.share()));
  if (period.is_unbroken) return delivered;
  // A flight that is shorter than a round trip leaves faster than its mean rate shows.
  const double paced = static_cast<double>(sample.info.tcpi_pacing_rate) * (1 - period.loss());
  return std::clamp(paced, delivered, 1.5 * delivered);
}

/// A blocked writer gives the next sample once a third of its buffer has left. Until then nobody raises the ceiling.
double least_level(const Period& period, const Sample& sample) {
  const Span longest_drain = std::max<Span>(std::chrono::seconds{6}, 40 * period.min_rtt);
  return std::max(sample.info.tcpi_notsent_bytes / longest_drain.count(), 4 * period.mss / period.min_rtt.count());
}

/// A neighbour's rate goes with all that it loses, so overflows must be rare beside the path's own losses. This is the
/// time in which the path loses six times the period's excess.
Span time_to_dilute(const Period& period, const PathLoss& loss, double rate) {
  const double excess = period.lost - loss.share() * period.sent;
  const Span longest = std::min<Span>(std::chrono::seconds{8}, 150 * period.min_rtt);
  return std::min(Span(6 * excess / (loss.share() * rate / period.mss)), longest);
}

}  // namespace

double Ceiling::at(Time time) const {
  constexpr double kEndsAt = 2;  // times the level
  constexpr double kHasteAfterAWait = 6;
  if (level_ == 0) return kNoCeiling;
  const double past = std::max(Span(time - start_) / recovery_, 0.0) - 1;
  if (past < 0 && shape_ != Shape::curved) return level_ * (1 + cut_ * (shape_ == Shape::flat ? -1 : past));
  const double pace = shape_ == Shape::flat ? kHasteAfterAWait * past : past;
  const double share = 1 + cut_ * pace * pace * pace;
  return share < kEndsAt ? level_ * share : kNoCeiling;
}

double Ceiling::left_of_top(Time time) const {
  return top_ == 0 ? 0 : top_ * (1 - Span(time - top_found_) / top_lasts_);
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
                       const Crowding& crowding, double in_force) {
  const double last_level = level_;
  const double most = sign == Congestion::standing_queue ? std::min(in_force, 1.05 * period.rate) : in_force;
  level_ = std::max(std::min(full_rate(period, sample, loss, last_level > 0), most), least_level(period, sample));
  start_ = sample.time;
  cut_ = kLeastCut;
  steps_down_ = 0;

  // A path that is full below its last level has another sender on it. A policer's bucket blurs that level.
  const bool had_queue = period.had_trace_of_queue();
  const bool is_early = in_force < (is_testing() && !had_queue ? 0.93 : 0.98) * last_level;
  const bool is_contested = period.is_unbroken ? is_early || crowding.is_crowded() : is_early && !loss.is_proven();
  // One that is full at the same level has none, if its queue is still there: a neighbour would have backed off by now.
  // With no queue to tell, it must have lost nothing until then.
  const bool is_level = level_ > 0.9 * last_level && level_ < 1.1 * last_level;
  const bool is_alone = !is_contested && is_level &&
                        ((level_ > 0.97 * last_level && period.exceeds(period.last_rtt, 0.02)) ||
                         (loss.lost() < 2 && crowding.loss_was_sudden()));
  const bool is_in_doubt = crowding.is_crowded()
                               ? !loss.is_proven()
                               : sign == Congestion::excess_loss && !had_queue &&
                                     !(period.is_wired ? loss.is_well_founded() : loss.is_proven()) && !is_alone;
  shape_ = is_in_doubt && period.is_unbroken ? Shape::straight : Shape::curved;
  recovery_ = neighbours_recovery(period, is_testing() ? PathLoss{} : loss);
  // The first overflow is a climb's, and may have come below the path's rate.
  if (sign == Congestion::excess_loss && loss.is_proven() && last_level > 0 && period.is_unbroken)
    recovery_ = std::max(recovery_, time_to_dilute(period, loss, level_));

  // The mean of a period, since a policer's bucket lets a burst through at any rate.
  if (const double carried = std::min(period.rate, level_); carried >= left_of_top(start_)) {
    top_ = carried;
    top_found_ = start_;
    top_lasts_ = kRecoveriesToFill * recovery_;
  }
  const bool has_faded =
      sign == Congestion::loss_with_queue && period.had_deep_queue() && !period.is_wired && !crowding.is_crowded();
  if (sign == Congestion::queue || sign == Congestion::slower_link || has_faded) {
    recovery_ = kShortestRecovery * period.min_rtt;
    shape_ = Shape::curved;
    return;
  }
  if (sign == Congestion::standing_queue) {
    cut_ = std::min(room_for_neighbour(period, loss), kCutInACrowd);
    return;
  }
  if (is_alone || (!is_contested && !period.is_unbroken)) return;

  // The window that cubic gives up includes its part of the queue, which carried nothing.
  cut_ =
      std::max(1 - kCubicKeeps * (period.peak_rtt / period.min_rtt), crowding.is_crowded() ? kCutInACrowd : kLeastCut);
  if (sign != Congestion::excess_loss || !(is_contested || is_testing()))
    cut_ = std::min(cut_, room_for_neighbour(period, loss));
  if (!is_contested || loss.is_proven()) return;
  // cubic's fast convergence: a sender whose share is falling comes only half of the way back.
  const double back_to = 1 - cut_ / 2;
  level_ *= back_to;
  cut_ = 1 - (1 - cut_) / back_to;
}

void Ceiling::make_room(double top, const Period& period, const PathLoss& loss) {
  constexpr double kMostRoom = 0.45;
  top = std::max(top, period.rate);  // it may have been forgotten during a pause
  const double window = period.window_at(top);
  const double least_room = loss.is_well_founded() ? 0 : 1 - kCubicKeeps;
  const double room = std::clamp(loss.cubic_window(window) / window, least_room, kMostRoom);
  const double share = std::min(top * (1 - room), (1 - kLeastCut) * level_);
  shape_ = Shape::flat;
  cut_ = 1 - share / level_;
  recovery_ = std::clamp<Span>(100 * period.min_rtt, std::chrono::seconds{2}, std::chrono::seconds{10});
}

void Ceiling::relax(const Period& period, Time time, const PathLoss& loss) {
  start_ = time;
  level_ = std::exchange(shape_, Shape::curved) == Shape::straight ? std::max(level_, top_) : assured_level(time);
  cut_ = std::min(cut_, room_for_neighbour(period, loss));
  recovery_ = neighbours_recovery(period, loss);
}

}  // namespace nagle
