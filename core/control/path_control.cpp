#include "control/path_control.hpp"

#include "control/predicates.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;
using Evidence = decltype(Decision::evidence);

/// By how much a step raises the ceiling. The one that overshoots costs a neighbour a loss or two at the first gain.
/// The second is for a path whose own loss keeps any neighbour small.
constexpr double kCarefulGain = 1.5;
constexpr double kBoldGain = 2.5;

/// The first ceiling has run out by then, and bbr has shown what it does without one.
constexpr double kRoundsOfATrial = 60;

/// A neighbour needs a while to fill the path up from this part of the level.
constexpr double kSurelyRoom = 0.88;

/// bbr sets the threshold when it stops doubling its rate.
bool bbr_is_starting(const Sample& sample) { return sample.info.tcpi_snd_ssthresh >= INT32_MAX; }

int whole(double count) { return static_cast<int>(count); }

}  // namespace

void PathControl::advance(const Sample& sample, bool may_pace, Verdicts& verdicts, DecisionSink sink) {
  if (!has_chosen_bbr() && (sample.min_rtt() < kDistantPath || sample.congestion.empty())) return;
  // The owner may have lifted the ceiling, and the program may have set a rate or an algorithm of its own.
  if (static_cast<double>(sample.max_rate()) != in_force_) in_force_ = Ceiling::kNone;
  may_pace_ = may_pace && (in_force_ != Ceiling::kNone || sample.max_rate() == kUnlimited);
  if (tolerates_loss(sample.congestion) != has_chosen_bbr()) {
    phase_ = Phase::watching;
    set_ceiling(Ceiling::kNone, sink, "the program has chosen a congestion control");
    return;
  }

  if (!may_pace_) set_ceiling(Ceiling::kNone, sink, "it might not be raised any more");

  const Phase before = phase_;
  if (verdict_.time == Time{} && sample.info.tcpi_notsent_bytes + sample.offered > 0) {
    if (const std::optional<PathVerdict> known = verdicts.find(sample.peer, sample.time)) adopt(*known, sample, sink);
  }
  const std::optional<Period> period = meter_.advance(sample, rounds_of_period(sample));
  if (period && phase_ == before) {
    best_rate_ = std::max(best_rate_, period->rate);
    if (has_chosen_bbr() && period->had_queue()) queued_periods_ = std::min(queued_periods_ + (period->had_deep_queue() ? 2 : 1), 2);
    verdict_.crowding.see(*period, sample.time);
    calm_periods_ = period->had_trace_of_queue() || verdict_.crowding.shows_queue(*period) ? 0 : calm_periods_ + 1;
    switch (phase_) {
      case Phase::watching: watch(*period, sample, sink); break;
      case Phase::climbing: climb(*period, sample, sink); break;
      case Phase::sharing: share(*period, sample, sink); break;
    }
  }
  if (pauses_.advance(sample) && !has_chosen_bbr()) {
    best_rate_ = std::max(best_rate_, static_cast<double>(sample.info.tcpi_delivery_rate));
    begin_bbr(kBoldGain * best_rate_, sample, sink, "the program has paused, and the kernel would start slowly again");
  }
  if (phase_ == Phase::sharing) set_ceiling(verdict_.ceiling.at(sample.time), sink, "it rises with time");

  if (period && (has_chosen_bbr() || phase_ != before || verdict_.loss.lost() > 0)) {
    verdict_.needs_bbr = has_chosen_bbr();
    verdict_.time = sample.time;
    verdicts.store(sample.peer, verdict_);
  }
}

/// A change's losses show a round trip after it. While sharing, a period is about as long as a writer that fills its
/// buffer makes it anyway, so that the supervisor, which could look more often, judges alike.
double PathControl::rounds_of_period(const Sample& sample) const {
  if (phase_ == Phase::sharing) return std::clamp(1s / Span(sample.rtt()), 2.0, 4.0);
  return phase_ == Phase::climbing ? 1.5 : 1;
}

void PathControl::adopt(const PathVerdict& verdict, const Sample& sample, DecisionSink sink) {
  if (has_chosen_bbr()) return;
  verdict_ = verdict;
  const double ceiling = verdict.ceiling.at(sample.time);
  if (!verdict.needs_bbr || (!may_pace_ && (ceiling != Ceiling::kNone || !verdict.loss.is_proven()))) return;
  begin_bbr(ceiling, sample, sink, "another connection to this peer has needed it");
  if (has_chosen_bbr() && ceiling != Ceiling::kNone) phase_ = Phase::sharing;
}

void PathControl::watch(const Period& period, const Sample& sample, DecisionSink sink) {
  const PathLoss& loss = verdict_.loss;
  if (!idle_path_.advance(period, sample, verdict_.loss) || (!may_pace_ && !loss.is_proven())) return;
  if (sample.info.tcpi_notsent_bytes > 0)
    best_rate_ = std::max(period.rate, sample.info.tcpi_snd_cwnd * period.mss / Span(sample.rtt()).count());
  const double gain = idle_path_.last_loss_was_lone() && loss.seems_high() ? kBoldGain : kCarefulGain;
  begin_bbr(loss.is_proven() ? Ceiling::kNone : gain * best_rate_, sample, sink,
            Evidence::of("data waits while the path has no queue; it lost ", whole(loss.lost()), " of ",
                         whole(loss.sent()), " segments"));
  has_overflowed_ = idle_path_.was_burst();
}

void PathControl::climb(const Period& period, const Sample& sample, DecisionSink sink) {
  PathLoss& loss = verdict_.loss;
  const bool is_free = in_force_ == Ceiling::kNone;
  const bool is_tail = std::exchange(has_overflowed_, false) && period.rounds < 4;
  if (loss.cannot_explain(period)) {
    if (is_tail) return;
    // bbr's start overflows any queue of under two round trips. Afterwards it keeps within one.
    if (!is_free || !period.exceeds(period.peak_rtt, 0.8))
      return back_off(Congestion::excess_loss, period, sample, sink);
    has_overflowed_ = true;
    phase_ = Phase::sharing;
    return;
  }
  // A path that has dropped a burst may be doing so again, since a policer shows no queue.
  const bool is_wary = idle_path_.has_seen_burst() && !loss.is_proven();
  if (!period.had_queue() && !verdict_.crowding.shows_queue(period)) is_wary ? loss.learn_warily(period.sent, period.lost) : loss.learn(period.sent, period.lost);
  if (!is_free && period.is_unbroken && period.had_queue() &&
      (period.rate < 0.85 * in_force_ || period.had_deep_queue()))
    return back_off(period.lost > 0 ? Congestion::loss_with_queue : Congestion::queue, period, sample, sink);

  const bool is_bold = loss.seems_high() && !period.had_queue() && !is_wary;
  const double seen = std::max(period.rate, static_cast<double>(sample.bbr_rate));
  // A brief flight gives one sample, and the kernel's slow start would double it in every round trip.
  double next = period.is_unbroken ? (is_bold ? kBoldGain : kCarefulGain) * seen
                                   : (period.had_queue() || is_wary ? kCarefulGain : kBoldGain) * in_force_;
  const bool rises = !is_free && next > in_force_;
  if (rises) {
    const bool loss_is_random = loss.is_proven() || (is_bold && loss.lost() >= 2);
    const bool is_out_of_reach = next > 6 * best_rate_;
    if (loss_is_random || is_out_of_reach) next = Ceiling::kNone;
    set_ceiling(next, sink, "the last step met no congestion");
  }
  if (bbr_is_starting(sample)) return;

  // bbr stops doubling when its rate stalls, as it does under a ceiling or during a recovery. If the path has shown no
  // sign of being full, it would then need seconds to find the rest.
  if (!rises && (queued_periods_ > 0 || seen < 1.25 * rate_at_restart_)) {
    phase_ = Phase::sharing;
  } else if (decide(sink, Key::congestion, Value::named(former_), "to restart bbr")) {
    decide(sink, Key::congestion, Value::named("bbr"), "it had stopped doubling before the path was full");
    rate_at_restart_ = seen;
  }
}

/// A path that queues when it is full has room while it shows no trace of a queue. Of any other that is known only well
/// below its level. One long round trip is no proof of a queue, since a recovery from heavy loss gives that too.
bool PathControl::has_room(const Period& period, Time time) const {
  if (period.had_queue() || verdict_.crowding.shows_queue(period)) return false;
  return in_force_ <= kSurelyRoom * verdict_.ceiling.assured_level(time) ||
         (queued_periods_ >= 2 && calm_periods_ >= 2);
}

bool PathControl::cubic_would_do(const Period& period, Time time) const {
  return period.is_unbroken && period.had_deep_queue() && !pauses_.has_recent(time) &&
         verdict_.loss.lets_cubic_keep(1.5 * period.window_at(period.rate));
}

void PathControl::climb_again(const PathLoss& loss, DecisionSink sink) {
  verdict_.loss = loss;
  verdict_.ceiling = {};
  begin_climb();
  set_ceiling(Ceiling::kNone, sink, "the loss goes on at a lower rate, so it is the path's own");
}

void PathControl::share(const Period& period, const Sample& sample, DecisionSink sink) {
  constexpr double kLossOfASlowerLink = 0.1;
  constexpr double kFarAboveLevel = 1.35;
  PathLoss& loss = verdict_.loss;
  Ceiling& ceiling = verdict_.ceiling;
  rounds_shared_ += period.rounds;
  // cubic inherits bbr's window, so that must be no more than is in flight.
  if (cubic_would_do(period, sample.time) && sample.info.tcpi_unacked >= 0.75 * sample.info.tcpi_snd_cwnd)
    return end_bbr(sink, "the queue is deep enough to keep the path full");
  if (const std::optional<PathLoss> lasting = streak_.add(period, loss, has_overflowed_); lasting && !verdict_.crowding.is_crowded() && !verdict_.crowding.is_blind()) {
    if (!ceiling.is_testing() || !has_caused_loss_) return climb_again(*lasting, sink);
    loss = *lasting;
    streak_ = {};
    return ceiling.relax(period, sample.time, loss);
  }
  if (std::exchange(has_overflowed_, false)) {
    if (ceiling.is_testing()) ceiling.restart(sample.time);
    return;
  }
  loss.doubt(period);

  if (has_room(period, sample.time) && !verdict_.crowding.is_blind() && !loss.cannot_explain(period)) {
    const bool was_proven = loss.is_proven();
    ceiling.is_testing() || (ceiling.makes_room() && !loss.is_well_founded()) ? loss.test(period) : loss.learn_warily(period.sent, period.lost);
    doubt_loss_in_a_crowd(period);
    if (!was_proven && loss.is_proven() && in_force_ < ceiling.assured_level(sample.time)) {
      ceiling.relax(period, sample.time, loss);
      if (verdict_.crowding.is_crowded()) ceiling.make_room(verdict_.crowding.top(), period, loss);
    } else if (ceiling.is_testing() && period.lost > 0 && !loss.is_proven()) {
      ceiling.step_down(sample.time);
    }
  } else if (excess_.add(period, loss)) {
    const bool is_slower = period.is_full_time && period.had_queue() && period.loss() > kLossOfASlowerLink &&
                           period.rate < 0.8 * ceiling.level();
    back_off(is_slower ? Congestion::slower_link : Congestion::excess_loss, period, sample, sink);
  } else if (may_pace_ && period.lost > 0 && period.had_queue()) {
    back_off(Congestion::loss_with_queue, period, sample, sink);
  } else if (may_pace_ && verdict_.crowding.shows_queue(period) && !verdict_.crowding.is_crowded() &&
             (verdict_.crowding.was_full(period), verdict_.crowding.is_crowded())) {
    back_off(Congestion::loss_with_queue, period, sample, sink);
  } else if (in_force_ != Ceiling::kNone && in_force_ > ceiling.level() && cubic_would_do(period, sample.time)) {
    back_off(Congestion::queue, period, sample, sink);
  } else if (ceiling.level() > 0 && period.rate > verdict_.crowding.top() && period.rate > kFarAboveLevel * ceiling.level() && !period.had_trace_of_queue()) {
    ceiling = {};
    begin_climb();
    set_ceiling(kCarefulGain * period.rate, sink, "the path carries far more than when it was full");
  }
}

void PathControl::doubt_loss_in_a_crowd(const Period& period) {
  PathLoss& loss = verdict_.loss;
  const double window = 0.6 * period.window_at(verdict_.crowding.top());
  if (loss.is_proven() && (verdict_.crowding.is_blind() || (verdict_.crowding.is_crowded() && loss.cubic_window(window) >= window))) loss = {};
}

void PathControl::back_off(Congestion sign, const Period& period, const Sample& sample, DecisionSink sink) {
  phase_ = Phase::sharing;
  has_overflowed_ = sign == Congestion::excess_loss || sign == Congestion::slower_link;
  if (has_overflowed_) {
    const double explained = verdict_.loss.is_proven() ? 2 * verdict_.loss.highest_share() : PathLoss::kHighest;
    has_caused_loss_ = has_caused_loss_ || (period.loss() > explained && !period.had_deep_queue());
  }
  Crowding& crowding = verdict_.crowding;
  if (period.had_trace_of_queue() || period.lost >= 3) crowding.was_full(period);
  doubt_loss_in_a_crowd(period);
  verdict_.ceiling.back_off(sign, period, sample, verdict_.loss, in_force_, crowding);
  if (crowding.is_crowded() && period.is_unbroken && verdict_.loss.is_proven()) verdict_.ceiling.make_room(crowding.top(), period, verdict_.loss);
  const Evidence evidence =
      Evidence::of("the path is full: ", whole(period.lost), " of ", whole(period.sent), " segments lost, ",
                   whole((period.peak_rtt - period.min_rtt) / 1ms), " ms of queue");
  if (set_ceiling(verdict_.ceiling.at(sample.time), sink, evidence)) return;
  end_bbr(sink, "bbr causes loss, and cannot be held back on this socket");
  const bool rests_on_few_losses = verdict_.loss.lost() < 12;
  retry_.start(sample.time, rests_on_few_losses ? 2s : 20s);
}

bool PathControl::in_trial() const { return has_chosen_bbr() && !has_caused_loss_ && rounds_shared_ < kRoundsOfATrial; }

void PathControl::abandon(DecisionSink sink) {
  if (!has_chosen_bbr()) return;
  if (in_trial() || !verdict_.loss.is_proven() || has_caused_loss_)
    return end_bbr(sink, "nobody would hold bbr back any more");
  set_ceiling(Ceiling::kNone, sink, "nobody would raise it any more");
}

void PathControl::begin_climb() {
  phase_ = Phase::climbing;
  rounds_shared_ = rate_at_restart_ = 0;
  has_caused_loss_ = has_overflowed_ = false;
  queued_periods_ = 0;
  streak_ = {};
}

void PathControl::begin_bbr(double first_step, const Sample& sample, DecisionSink sink, std::string_view evidence) {
  const bool is_needed = verdict_.loss.is_proven();
  if (!retry_.is_over(sample.time) || (was_refused_ && !is_needed)) return;
  former_ = sample.congestion;
  const Decision decision{Key::congestion, Value::named("bbr"), Evidence::of(evidence), /*is_optional=*/!is_needed};
  if (!sink(decision)) {
    was_refused_ = true;
    if (is_needed) retry_.start(sample.time, 1min);
    return;
  }
  begin_climb();
  set_ceiling(first_step, sink, "bbr's first step");
}

void PathControl::end_bbr(DecisionSink sink, std::string_view evidence) {
  decide(sink, Key::congestion, Value::named(former_), evidence);
  set_ceiling(Ceiling::kNone, sink, "bbr has ended");
  phase_ = Phase::watching;
  verdict_.ceiling = {};
}

bool PathControl::set_ceiling(double rate, DecisionSink sink, std::string_view evidence) {
  constexpr double kWorthACall = 0.02;
  constexpr std::int64_t kKilobit = 125;
  const bool ends = rate == Ceiling::kNone;
  if (rate == in_force_ || (rate > (1 - kWorthACall) * in_force_ && rate < (1 + kWorthACall) * in_force_)) return true;
  if (!ends && (!may_pace_ || !(rate >= kKilobit))) return false;
  const std::int64_t number = ends ? kUnlimited : static_cast<std::int64_t>(rate) / kKilobit * kKilobit;
  if (!sink({Key::max_rate, Value::of(number), Evidence::of(evidence), /*is_optional=*/true})) return false;
  in_force_ = ends ? rate : static_cast<double>(number);
  return true;
}

}  // namespace nagle
