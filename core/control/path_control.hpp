// Sends as fast as bbr where cubic leaves the path idle, and yields as cubic does where the path is full.
//
// The model: a path has a loss of its own, which is the same at any rate, and a level at which it is full. Below that
// level it has no queue and loses only its own share. cubic takes every loss for a full path, and so wastes it. bbr
// takes none for it, and so starves its neighbours. Therefore bbr sends, under a pacing ceiling that moves like cubic's
// window but answers only to loss beyond the path's own. That own loss is measured only while the path is known to have
// room, and counts as none until it is proven.
//
//              data waits with no queue,                      a queue, or more loss
//              a pause, or the peer's verdict                 than the path's own
//   watching -------------------------------> climbing -------------------------------> sharing
//   (the program's                            (bbr; the ceiling rises                   (bbr; the ceiling falls at
//    algorithm)                                by steps, or there is none)               congestion, and rises with
//    time)
//      ^                                                                                   |
//      +---------- a deep queue keeps the path full anyway, or no ceiling can be set ------+
#pragma once

#include "control/decision.hpp"
#include "control/idle_path.hpp"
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
  /// In bytes a second, or Ceiling::kNone.
  [[nodiscard]] double ceiling() const { return in_force_; }

 private:
  enum class Phase : std::uint8_t { watching, climbing, sharing };

  [[nodiscard]] double rounds_of_period(const Sample& sample) const;
  void adopt(const PathVerdict& verdict, const Sample& sample, DecisionSink sink);
  void watch(const Period& period, const Sample& sample, DecisionSink sink);
  void climb(const Period& period, const Sample& sample, DecisionSink sink);
  void climb_again(const PathLoss& loss, DecisionSink sink);
  void share(const Period& period, const Sample& sample, DecisionSink sink);
  void back_off(Congestion sign, const Period& period, const Sample& sample, DecisionSink sink);
  void doubt_loss_in_a_crowd(const Period& period);
  [[nodiscard]] bool has_room(const Period& period, Time time) const;
  [[nodiscard]] bool cubic_would_do(const Period& period, Time time) const;

  void begin_climb();
  void begin_bbr(double first_step, const Sample& sample, DecisionSink sink, std::string_view evidence);
  void end_bbr(DecisionSink sink, std::string_view evidence);
  /// Returns whether the kernel has that ceiling now.
  bool set_ceiling(double rate, DecisionSink sink, std::string_view evidence);

  Phase phase_ = Phase::watching;
  bool may_pace_ = false;
  bool was_refused_ = false;      ///< bbr was, so it is asked for again only if loss is proven
  bool has_caused_loss_ = false;  ///< at a short queue or a policer
  bool has_overflowed_ = false;   ///< in the last period, whose losses go on showing for a round trip
  int queued_periods_ = 0;        ///< under bbr, up to two
  int calm_periods_ = 0;          ///< in a row, with no trace of a queue
  PeriodMeter meter_;
  IdlePath idle_path_;
  Pauses pauses_;
  PathVerdict verdict_;
  ExcessLoss excess_;
  LossStreak streak_;
  double in_force_ = Ceiling::kNone;
  double best_rate_ = 0;
  double rate_at_restart_ = 0;
  double rounds_shared_ = 0;
  CongestionName former_;
  Backoff retry_;
};

}  // namespace nagle
