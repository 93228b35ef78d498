// The pacing ceiling after congestion. It has the shape of cubic's window:
//
//   rate(t) = level * (1 + cut * (t / recovery - 1)^3)
//
// So it starts below the level at which the path was full, is back there after `recovery`, and then rises ever faster
// until it ends. Where a neighbour is suspected it comes back in a straight line instead, and where one is known it
// stays low for all of `recovery`. It is a function of the time alone, and needs no evidence to rise.
#pragma once

#include "control/crowding.hpp"
#include "control/path_loss.hpp"

namespace nagle {

enum class Congestion : std::uint8_t {
  queue,            ///< packets wait, and none is lost
  loss_with_queue,  ///< no more is lost than the path explains, but packets wait too
  standing_queue,   ///< on a radio, packets wait for so long that somebody else must be keeping them waiting
  excess_loss,      ///< more is lost than the path explains
  slower_link,      ///< a tenth is lost for round trips on end, which no neighbour that slows down at loss could cause
};

class Ceiling {
 public:
  /// In bytes a second, or kNoCeiling.
  [[nodiscard]] double at(Time time) const;
  /// The rate at which the path was last full; 0 if it has not been.
  [[nodiscard]] double level() const { return level_; }

  /// Whether the path's own loss is in doubt, as behind a policer. The straight line leaves room for long enough to
  /// test it.
  [[nodiscard]] bool is_testing() const { return shape_ == Shape::straight; }

  /// The least rate at which it can be full at `time`, since a neighbour takes a while to fill what was left free.
  [[nodiscard]] double assured_level(Time time) const { return std::max(level_, left_of_top(time)); }

  /// Starts anew after the period that `sample` ends. `in_force` is the ceiling that held in it.
  void back_off(Congestion sign, const Period& period, const Sample& sample, const PathLoss& loss,
                const Crowding& crowding, double in_force);
  /// The path's own loss has just been proven, so a neighbour needs less room and time than was thought.
  void relax(const Period& period, Time time, const PathLoss& loss);
  /// Leaves a neighbour all that it can use, up to nearly half of `top`, and keeps to that for long.
  void make_room(double top, const Period& period, const PathLoss& loss);
  [[nodiscard]] bool makes_room() const { return shape_ == Shape::flat; }
  /// The test begins only once the losses of the congestion itself have stopped showing.
  void restart(Time time) { start_ = time; }
  /// A loss has come although the path should have room. If that was a neighbour's doing, a little more room will do.
  void step_down(Time time) {
    constexpr double kStep = 0.9;
    // As many as a proof takes. In a crowd the proof may be thrown away again and again.
    if (++steps_down_ > PathLoss::kLossesOfProof) return;
    start_ = time;
    level_ *= kStep;
  }

 private:
  /// Of the way back to the level.
  enum class Shape : std::uint8_t { curved, straight, flat };

  [[nodiscard]] double left_of_top(Time time) const;
  /// The part of the level that a cubic neighbour could use on this path.
  [[nodiscard]] double room_for_neighbour(const Period& period, const PathLoss& loss) const;
  /// The time that it takes to grow back after a loss.
  [[nodiscard]] Span neighbours_recovery(const Period& period, const PathLoss& loss) const;

  double level_ = 0;
  double cut_ = 0;
  Span recovery_{};
  Time start_{};
  double top_ = 0;  ///< the highest rate that the path has lately carried when it was full
  Time top_found_{};
  Span top_lasts_{};
  int steps_down_ = 0;  ///< since the last congestion
  Shape shape_ = Shape::curved;
};

}  // namespace nagle
