// The loss that a path has of its own, at any rate, and whether a sender meets more than that.
#pragma once

#include "control/period.hpp"
#include "sys/roots.hpp"

namespace nagle {

class PathLoss {
 public:
  /// More is taken for congestion, unless it has been proven.
  static constexpr double kHighest = 0.05;

  /// Counts a period in which the path was not full.
  void learn(double sent, double lost) {
    // This many give the share within a tenth or so. Beyond them, old evidence fades.
    constexpr double kMostLost = 200;
    constexpr double kMostSent = 200'000;
    sent_ += sent;
    lost_ += lost;
    if (lost_ < kMostLost && sent_ < kMostSent) return;
    sent_ /= 2;
    lost_ /= 2;
  }

  /// The same where a neighbour may have filled the path for a moment. That loses several segments at once, which count
  /// for little more than one.
  void learn_warily(double sent, double lost) { learn(sent, std::min(lost, 1 + 1.5 * sent * lost_ / (sent_ + 1))); }

  [[nodiscard]] double sent() const { return sent_; }
  [[nodiscard]] double lost() const { return lost_; }
  /// Fewer losses may all have been the congestion of a moment.
  [[nodiscard]] bool is_proven() const { return lost_ >= 4; }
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
  /// By the law of Mathis and others.
  static double window_at(double share, double most) { return share > 0 ? std::min(root<2>(1.5 / share), most) : most; }

  double sent_ = 0;
  double lost_ = 0;
};

/// Adds up the losses beyond what is tolerated, so that a slight excess shows once it has lasted (Page's CUSUM).
class ExcessLoss {
 public:
  /// Returns whether there is congestion. On a path with no proven loss of its own, one lost segment is.
  bool add(const Period& period, const PathLoss& path) {
    // cubic's rate goes with the inverse root of the loss, so a neighbour keeps over three quarters at this growth.
    constexpr double kToleratedGrowth = 1.6;
    constexpr double kBeyondChance = 6;
    excess_ = std::max(excess_ + period.lost - kToleratedGrowth * path.highest_share() * period.sent, 0.0);
    if (excess_ < (path.is_proven() ? kBeyondChance : 1)) return false;
    excess_ = 0;
    return true;
  }

 private:
  double excess_ = 0;
};

}  // namespace nagle
