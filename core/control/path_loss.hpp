// The loss that a path has of its own, at any rate, and whether a sender meets more than that.
#pragma once

#include <utility>

#include "control/period.hpp"
#include "sys/roots.hpp"

namespace nagle {

class PathLoss {
 public:
  /// More is taken for congestion, unless it has been proven.
  static constexpr double kHighest = 0.05;
  /// Fewer may all have been the congestion of a moment.
  static constexpr double kLossesOfProof = 4;

  /// Counts a period in which the path was not full.
  void learn(const Period& period, double weight = 1) { add(weight * period.sent, weight * period.lost); }

  /// The same where a neighbour may have filled the path for a moment. That loses several segments at once, which count
  /// for little more than one.
  void learn_warily(const Period& period) { add(period.sent, std::min(period.lost, 1 + 1.5 * expected_in(period))); }

  /// Forgets the estimate if far less is lost for long, whether or not the path is full.
  void doubt(const Period& period) {
    constexpr double kFarLess = 0.4;
    const double beyond_chance = 4 + lost_ / 8;  // a well-founded estimate outlasts the gaps between bursts of loss
    missing_ = std::max(missing_ + kFarLess * expected_in(period) - period.lost, 0.0);
    if (missing_ > beyond_chance) *this = {};
  }

  /// Keeps the share, but not as proof.
  void reduce_to_hint() {
    constexpr double kLossesOfAHint = 1.5;
    if (lost_ <= kLossesOfAHint) return;
    sent_ *= kLossesOfAHint / lost_;
    lost_ = kLossesOfAHint;
  }

  /// Counts a period in which a path that shows no queue was given room. Forgets the estimate if it fails that test.
  void test(const Period& period) {
    constexpr double kLongestCleanRounds = 24;
    clean_rounds_ = period.lost > 0 ? 0 : clean_rounds_ + period.rounds;
    if (clean_rounds_ > kLongestCleanRounds) *this = {};
    learn_warily(period);
  }

  [[nodiscard]] double sent() const { return sent_; }
  [[nodiscard]] double lost() const { return lost_; }
  [[nodiscard]] bool is_proven() const { return lost_ >= kLossesOfProof; }
  /// Whether there are too many for a policer's drops to have slipped in as all of them.
  [[nodiscard]] bool is_well_founded() const { return lost_ >= 3 * kLossesOfProof; }
  /// 0 until it is proven.
  [[nodiscard]] double share() const { return is_proven() ? lost_ / sent_ : 0; }
  /// The same, and one standard error more.
  [[nodiscard]] double highest_share() const { return is_proven() ? (lost_ + root<2>(lost_)) / sent_ : 0; }
  /// Whether the losses so far, however few, would hold a cubic neighbour to a window that grows back at once.
  [[nodiscard]] bool seems_high() const { return lost_ > 0 && lost_ >= sent_ / 400; }

  /// The segments that cubic keeps in flight at this loss, if it would otherwise keep `most`.
  [[nodiscard]] double cubic_window(double most) const { return window_at(share(), most); }
  /// Whether cubic would keep so many, even if all but one of the losses so far were the path's own.
  [[nodiscard]] bool lets_cubic_keep(double window) const {
    return window_at((lost_ - 1) / (sent_ + 1), window) >= window;
  }

  /// Whether a period lost more than the path's own loss could explain, even at the highest that the evidence allows.
  [[nodiscard]] bool cannot_explain(const Period& period) const {
    const double highest = std::min((lost_ + 1 + root<2>(lost_)) / (sent_ + 1), std::max(kHighest, share()));
    const double expected = highest * period.sent;
    const double by_chance = 2 * root<2>(expected) + 1;
    return period.lost > 1.5 * expected + by_chance;
  }

 private:
  void add(double sent, double lost) {
    // This many give the share within a tenth or so. Beyond them, old evidence fades.
    constexpr double kMostLost = 200;
    constexpr double kMostSent = 200'000;
    sent_ += sent;
    lost_ += lost;
    if (lost_ < kMostLost && sent_ < kMostSent) return;
    sent_ /= 2;
    lost_ /= 2;
  }

  /// Losses, whether or not the estimate is proven.
  [[nodiscard]] double expected_in(const Period& period) const { return period.sent * lost_ / (sent_ + 1); }

  /// By the law of Mathis and others.
  static double window_at(double share, double most) { return share > 0 ? std::min(root<2>(1.5 / share), most) : most; }

  double sent_ = 0;
  double lost_ = 0;
  double clean_rounds_ = 0;  ///< of a test, in a row
  double missing_ = 0;       ///< losses that the estimate has lately promised in vain
};

/// cubic's rate goes with the inverse root of the loss, so a neighbour keeps over four fifths at this growth.
inline constexpr double kToleratedGrowth = 1.4;

/// Adds up the losses beyond what is tolerated, so that a slight excess shows once it has lasted (Page's CUSUM).
class ExcessLoss {
 public:
  /// Returns whether there is congestion. On a path with no proven loss of its own, one lost segment is.
  bool add(const Period& period, const PathLoss& path) {
    constexpr double kBeyondChance = 6;
    excess_ = std::max(excess_ + period.lost - kToleratedGrowth * path.highest_share() * period.sent, 0.0);
    if (excess_ < (path.is_proven() ? kBeyondChance : 1)) return false;
    excess_ = 0;
    return true;
  }

 private:
  double excess_ = 0;
};

/// Congestion ends when the sender slows down. Loss that goes on, period after period, is the path's own after all.
class LossStreak {
 public:
  /// Gives a new estimate if the period completes such a streak, and `known` does not explain it. One that `is_tail`
  /// still shows the losses of the last, and completes none.
  std::optional<PathLoss> add(const Period& period, const PathLoss& known, bool is_tail) {
    // A neighbour's overflow shows in two periods at most, and a cut then leaves it room for two more.
    constexpr int kBeyondCongestion = 4;
    constexpr double kClearlySlower = 0.8;
    if (period.lost == 0 || period.had_trace_of_queue()) {
      *this = {};
      return std::nullopt;
    }
    top_rate_ = std::max(top_rate_, period.rate);
    const bool is_explained = period.loss() <= kToleratedGrowth * known.highest_share();
    periods_ = is_explained || period.loss() > 1.25 * PathLoss::kHighest ? 0 : periods_ + 1;
    if (is_tail || periods_ < kBeyondCongestion || period.rate > kClearlySlower * top_rate_) return std::nullopt;
    // The last period gives the share, and all of them the proof. It is not well founded before a test.
    PathLoss estimate;
    estimate.learn(period,
                   std::clamp(period.lost, PathLoss::kLossesOfProof + 0.5, 2 * PathLoss::kLossesOfProof) / period.lost);
    return estimate;
  }

  [[nodiscard]] int periods() const { return periods_; }

 private:
  int periods_ = 0;
  double top_rate_ = 0;
};

}  // namespace nagle
