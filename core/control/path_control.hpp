// Sends as fast as bbr where cubic leaves the path idle, and yields as cubic does where the path is full.
//
// The model: a path has a loss of its own, which is the same at any rate, and a level at which it is full. Below that
// level it has no queue and loses only its own share. cubic takes every loss for a full path, and so wastes it. bbr
// takes none for it, and so starves its neighbours. Therefore bbr sends, under a pacing ceiling that moves like cubic's
// window but answers only to loss beyond the path's own. That own loss is measured only while the path is known to have
// room, and counts as none until it is proven. A neighbour that loss does not show is found by the rate that it takes.
//
//              data waits with no queue,               a queue, or more loss
//              a pause, or the peer's verdict          than the path's own
//   watching ------------------------------> climbing ---------------------> sharing
//   (the program's                           (bbr; the ceiling               (bbr; the ceiling falls at
//    algorithm)                               rises by steps)                 congestion, and rises with time)
//      ^                                                                        |
//      +------ a deep queue, a policer, or a socket that takes no ceiling ------+
#pragma once

#include "control/decision.hpp"
#include "control/idle_path.hpp"
#include "control/queue_history.hpp"
#include "control/verdicts.hpp"

namespace nagle {

class PathControl {
 public:
  /// Unless it `may_pace`, it sets no ceiling. It then uses bbr only for proven loss or a pause, and only until that
  /// causes loss.
  void advance(const Sample& sample, bool may_pace, Verdicts& verdicts, DecisionSink sink);
  /// Nobody will steer any more. The ceiling ends, and bbr stays only after a trial in which it cured loss and caused
  /// none.
  void abandon(DecisionSink sink);

  [[nodiscard]] bool has_chosen_bbr() const { return phase_ != Phase::watching; }
  /// Whether it is too early to say if bbr could stay without a ceiling.
  [[nodiscard]] bool in_trial() const;
  /// In bytes a second, or kNoCeiling.
  [[nodiscard]] double ceiling() const { return in_force_; }

 private:
  enum class Phase : std::uint8_t { watching, climbing, sharing };

  /// By how much a step raises the ceiling. The one that overshoots costs a neighbour a loss or two at the first gain.
  /// The second is for a path whose own loss keeps any neighbour small.
  static constexpr double kCarefulGain = 1.5;
  static constexpr double kBoldGain = 2.5;

  [[nodiscard]] double rounds_of_period(const Sample& sample) const;
  void adopt(const PathVerdict& verdict, const Sample& sample, DecisionSink sink);
  void judge(const Period& period, const Sample& sample, DecisionSink sink);
  void watch(const Period& period, const Sample& sample, DecisionSink sink);

  void climb(const Period& period, const Sample& sample, DecisionSink sink);
  void learn_from_step(const Period& period, double rate);
  void climb_again(double first_step, DecisionSink sink, std::string_view evidence);

  void share(const Period& period, const Sample& sample, DecisionSink sink);
  [[nodiscard]] bool has_room(const Period& period, Time time) const;
  [[nodiscard]] bool cubic_would_do(const Period& period, Time time) const;
  /// Returns whether the period has proven more loss to be the path's own than was thought.
  bool accept_lasting_loss(const Period& period, Time time, DecisionSink sink);
  void learn_in_room(const Period& period, Time time);
  void doubt_loss_in_a_crowd(const Period& period);
  bool shows_a_neighbour(const Period& period);
  void back_off(Congestion sign, const Period& period, const Sample& sample, DecisionSink sink);

  void begin_climb();
  void begin_bbr(double first_step, const Sample& sample, DecisionSink sink, std::string_view evidence);
  void end_bbr(DecisionSink sink, std::string_view evidence);
  /// Returns whether the kernel has that ceiling now.
  bool set_ceiling(double rate, DecisionSink sink, std::string_view evidence);

  Phase phase_ = Phase::watching;
  bool may_pace_ = false;
  bool is_opening_ = false;       ///< it began with another connection's verdict, and has had no period yet
  bool was_refused_ = false;      ///< bbr was, so it is asked for again only if loss is proven
  bool has_caused_loss_ = false;  ///< at a short queue or a policer
  bool has_overflowed_ = false;   ///< in the last period, whose losses go on showing for a round trip
  PeriodMeter meter_;
  QueueHistory queue_;
  IdlePath idle_path_;
  Pauses pauses_;
  PathVerdict verdict_;
  ExcessLoss excess_;
  LossStreak streak_;
  double in_force_ = kNoCeiling;
  std::optional<Period> unconfirmed_;  ///< the last step, if its losses do not count yet
  double last_step_ = 0;               ///< the rate that it reached
  double former_rate_ = 0;             ///< the best under the program's algorithm
  double best_rate_ = 0;
  double rate_at_restart_ = 0;
  double rounds_shared_ = 0;
  CongestionName former_;
  Backoff retry_;
};

}  // namespace nagle
