// PathControl while it shares.
#include "control/path_control.hpp"

namespace nagle {

void PathControl::share(const Period& period, const Sample& sample, DecisionSink sink) {
  constexpr double kLossOfASlowerLink = 0.1;
  constexpr double kFarAboveLevel = 1.35;
  PathLoss& loss = verdict_.loss;
  Ceiling& ceiling = verdict_.ceiling;
  rounds_shared_ += period.rounds;
  // cubic inherits bbr's window, so that must be no more than is in flight.
  if (cubic_would_do(period, sample.time) && sample.info.tcpi_unacked >= 0.75 * sample.info.tcpi_snd_cwnd)
    return end_bbr(sink, "the queue is deep enough to keep the path full");
  if (accept_lasting_loss(period, sample.time, sink)) return;
  // An overflow's losses show in the next period too. If its queue is still there after that, the cut was too small.
  const bool is_still_full = period.rounds > 4 && period.lost > 0 && period.exceeds(period.last_rtt, 0.1);
  if (std::exchange(has_overflowed_, false) && !is_still_full) {
    if (ceiling.is_testing()) ceiling.restart(sample.time);
    return;
  }
  loss.doubt(period);

  const bool is_standing = !period.is_wired && period.is_full_time && queue_.is_standing();
  const bool is_roomy = has_room(period, sample.time) && !loss.cannot_explain(period);
  if (queue_.proves_room(period) && period.lost > 2) {
    loss.learn(period);
  } else if ((!is_roomy || loss.is_proven()) && excess_.add(period, loss)) {
    const bool is_slower = period.is_full_time && period.had_queue() && period.loss() > kLossOfASlowerLink &&
                           period.rate < 0.8 * ceiling.level();
    const Congestion sign = is_standing ? Congestion::standing_queue : Congestion::excess_loss;
    back_off(is_slower ? Congestion::slower_link : sign, period, sample, sink);
  } else if (is_roomy) {
    learn_in_room(period, sample.time);
  } else if (may_pace_ && ((period.lost > 0 && period.had_queue()) || shows_a_neighbour(period))) {
    back_off(is_standing ? Congestion::standing_queue : Congestion::loss_with_queue, period, sample, sink);
  } else if (in_force_ != kNoCeiling && in_force_ > ceiling.level() && cubic_would_do(period, sample.time)) {
    back_off(Congestion::queue, period, sample, sink);
  } else if (ceiling.level() > 0 && period.rate > std::max(verdict_.crowding.top(), kFarAboveLevel * ceiling.level()) &&
             !period.had_trace_of_queue()) {
    climb_again(kCarefulGain * period.rate, sink, "the path carries far more than when it was full");
  }
}

/// Of a path that shows no queue, that is known only well below its level.
bool PathControl::has_room(const Period& period, Time time) const {
  constexpr double kSurelyRoom = 0.88;  // a neighbour needs a while to fill the path up from this part of the level
  if (period.may_have_overflowed()) return false;
  if (in_force_ <= kSurelyRoom * verdict_.ceiling.assured_level(time)) return true;
  // A radio's jitter can hide a short queue, whose drops would raise the estimate without end.
  if (queue_.shows_room(period)) return period.is_wired || queue_.is_deep() || !verdict_.loss.is_proven();
  const Crowding& crowding = verdict_.crowding;
  // The rest picks periods of little loss, so it would lower an estimate that is proven already.
  if (verdict_.loss.is_proven() || crowding.is_crowded() || period.had_trace_of_queue()) return false;
  // Brief flights are never long enough for a test, and leave a neighbour the time between them.
  if (!period.is_unbroken) return period.lost <= std::max(period.rounds / 2, 2.0);
  // A neighbour that could cause a lone loss here would also have been noticed by its queue or its rate.
  return period.lost <= 2 && (queue_.is_deep() || in_force_ <= kSurelyRoom * crowding.top());
}

bool PathControl::cubic_would_do(const Period& period, Time time) const {
  return period.is_unbroken && period.had_deep_queue() && !pauses_.has_recent(time) &&
         verdict_.loss.lets_cubic_keep(1.5 * period.window_at(period.rate));
}

bool PathControl::accept_lasting_loss(const Period& period, Time time, DecisionSink sink) {
  const std::optional<PathLoss> lasting = streak_.add(period, verdict_.loss, has_overflowed_);
  constexpr int kPeriodsInACrowd = 7;  // loss that has risen looks like a crowd at first
  if (!lasting || (verdict_.crowding.is_crowded() && streak_.periods() < kPeriodsInACrowd)) return false;
  verdict_.crowding.acquit();
  verdict_.loss = *lasting;
  if (verdict_.ceiling.is_testing() && has_caused_loss_) {
    streak_ = {};
    verdict_.ceiling.relax(period, time, *lasting);
  } else {
    climb_again(kNoCeiling, sink, "the loss goes on at a lower rate, so it is the path's own");
  }
  return true;
}

void PathControl::learn_in_room(const Period& period, Time time) {
  PathLoss& loss = verdict_.loss;
  Ceiling& ceiling = verdict_.ceiling;
  const bool was_proven = loss.is_proven();
  const bool is_test = ceiling.is_testing() || (ceiling.makes_room() && !loss.is_well_founded());
  is_test ? loss.test(period) : loss.learn_warily(period);
  doubt_loss_in_a_crowd(period);
  if (!loss.is_proven()) {
    if (ceiling.is_testing() && period.lost > 0) ceiling.step_down(time);
  } else if (!was_proven && in_force_ < ceiling.assured_level(time)) {
    ceiling.relax(period, time, loss);
    if (verdict_.crowding.is_crowded()) ceiling.make_room(verdict_.crowding.top(), period, loss);
  }
}

/// Loss that would leave cubic over half of the path is just what a neighbour causes.
void PathControl::doubt_loss_in_a_crowd(const Period& period) {
  PathLoss& loss = verdict_.loss;
  const double window = 0.6 * period.window_at(verdict_.crowding.top());
  if (verdict_.crowding.is_crowded() && loss.is_proven() && loss.cubic_window(window) >= window) loss = {};
}

/// A short queue may be full while only the neighbour loses packets at it.
bool PathControl::shows_a_neighbour(const Period& period) {
  if (!period.had_queue_on_wire() || verdict_.crowding.is_crowded()) return false;
  verdict_.crowding.add_congestion(period, /*is_policed=*/false);
  return verdict_.crowding.is_crowded();
}

void PathControl::back_off(Congestion sign, const Period& period, const Sample& sample, DecisionSink sink) {
  PathLoss& loss = verdict_.loss;
  Crowding& crowding = verdict_.crowding;
  const bool was_sharing = std::exchange(phase_, Phase::sharing) == Phase::sharing;
  // What was lost behind a policer before any test may all have been a neighbour's doing.
  if (!was_sharing && verdict_.policer.is_known() && !loss.is_well_founded()) loss.reduce_to_hint();
  has_overflowed_ = sign == Congestion::excess_loss || sign == Congestion::slower_link;
  if (has_overflowed_ || sign == Congestion::standing_queue) {
    const double explained = loss.is_proven() ? 2 * loss.highest_share() : PathLoss::kHighest;
    has_caused_loss_ = has_caused_loss_ || (period.loss() > explained && !period.had_deep_queue());
  }
  crowding.add_congestion(period, verdict_.policer.is_known());
  const bool has_overrun = period.is_full_time && period.lost >= 10 && period.loss() > 2 * PathLoss::kHighest;
  if (has_overrun && period.is_wired && !crowding.has_queued() &&
      verdict_.policer.recognise(period, loss, former_rate_, sample.time))
    return end_bbr(sink, "a policer drops what bbr adds");
  if (was_sharing && has_overrun && period.window_at(std::max(period.rate, crowding.top())) < Period::kFewPackets) {
    retry_.start(sample.time, std::chrono::seconds{30});
    return end_bbr(sink, "the path is full with so few packets that bbr cannot be held below that");
  }

  doubt_loss_in_a_crowd(period);
  verdict_.ceiling.back_off(sign, period, sample, loss, crowding, in_force_);
  if (crowding.is_crowded() && period.is_unbroken && loss.is_proven())
    verdict_.ceiling.make_room(crowding.top(), period, loss);
  const auto evidence = decltype(Decision::evidence)::of(
      crowding.is_crowded() ? "the path is shared: " : "the path is full: ", static_cast<int>(period.lost), " of ",
      static_cast<int>(period.sent), " segments lost, ",
      static_cast<int>((period.peak_rtt - period.min_rtt) / std::chrono::milliseconds{1}), " ms of queue");
  if (set_ceiling(verdict_.ceiling.at(sample.time), sink, evidence)) return;
  end_bbr(sink, "bbr causes loss, and cannot be held back on this socket");
  retry_.start(sample.time, std::chrono::seconds{loss.is_well_founded() ? 20 : 2});
}

}  // namespace nagle
