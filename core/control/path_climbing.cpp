// PathControl while it climbs.
#include "control/path_control.hpp"

namespace nagle {
namespace {

/// bbr sets the threshold when it stops doubling its rate.
bool bbr_is_starting(const Sample& sample) { return sample.info.tcpi_snd_ssthresh >= INT32_MAX; }

}  // namespace

/// A path that has dropped a burst may be doing so again, since a policer shows no queue. With a small window a few
/// such drops would make a high share, so they count only once a faster period has shown that there was room.
void PathControl::learn_from_step(const Period& period, double rate) {
  constexpr double kSmallWindow = 100;
  PathLoss& loss = verdict_.loss;
  const bool has_grown = rate > 1.25 * std::exchange(last_step_, rate);
  if (const std::optional<Period> last = std::exchange(unconfirmed_, std::nullopt); last && has_grown)
    loss.learn_warily(*last);
  if (period.may_have_overflowed()) return;
  if (idle_path_.has_seen_burst() && !loss.is_well_founded() && period.lost > 1 &&
      period.window_at(rate) < kSmallWindow) {
    unconfirmed_ = period;
  } else if (idle_path_.has_seen_burst() && !loss.is_proven()) {
    loss.learn_warily(period);
  } else {
    loss.learn(period);
  }
}

void PathControl::climb(const Period& period, const Sample& sample, DecisionSink sink) {
  const PathLoss& loss = verdict_.loss;
  const bool is_free = in_force_ == kNoCeiling;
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
  const bool is_wary =
      period.had_queue() || verdict_.policer.is_known() || (idle_path_.has_seen_burst() && !loss.is_proven());
  const double seen = std::max(period.rate, static_cast<double>(sample.bbr_rate));
  learn_from_step(period, seen);
  if (!is_free && period.is_unbroken && period.had_queue() &&
      ((period.rate < 0.85 * in_force_ && (period.is_wired || queue_.has_queued_twice())) || period.had_deep_queue()))
    return back_off(period.lost > 0 ? Congestion::loss_with_queue : Congestion::queue, period, sample, sink);

  const bool is_bold = loss.seems_high() && !is_wary;
  // A brief flight gives one sample, and the kernel's slow start would double it in every round trip.
  double next = period.is_unbroken ? (is_bold ? kBoldGain : kCarefulGain) * seen
                                   : (is_wary ? kCarefulGain : kBoldGain) * in_force_;
  const bool rises = !is_free && next > in_force_;
  if (rises) {
    const bool loss_is_random = (loss.is_proven() && !verdict_.policer.is_known()) || (is_bold && loss.lost() >= 2);
    const bool is_out_of_reach = next > 6 * best_rate_;
    if (loss_is_random || is_out_of_reach) next = kNoCeiling;
    set_ceiling(next, sink, "the last step met no congestion");
  }
  if (bbr_is_starting(sample)) return;

  // bbr stops doubling when its rate stalls, as it does under a ceiling or during a recovery. If the path has shown no
  // sign of being full, it would then need seconds to find the rest.
  if (!rises && (queue_.has_queued_under_bbr() || seen < 1.25 * rate_at_restart_)) {
    phase_ = Phase::sharing;
  } else if (decide(sink, Key::congestion, Value::named(former_), "to restart bbr")) {
    decide(sink, Key::congestion, Value::named("bbr"), "it had stopped doubling before the path was full");
    rate_at_restart_ = seen;
  }
}

void PathControl::climb_again(double first_step, DecisionSink sink, std::string_view evidence) {
  verdict_.ceiling = {};
  begin_climb();
  set_ceiling(first_step, sink, evidence);
}

}  // namespace nagle
