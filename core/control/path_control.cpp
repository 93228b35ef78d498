#include "control/path_control.hpp"

#include "control/predicates.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;
using Evidence = decltype(Decision::evidence);

/// A longer first period says more about the path than about its first window.
constexpr double kSegmentsOfAnOpening = 150;

/// The first ceiling has run out by then, and bbr has shown what it does without one.
constexpr double kRoundsOfATrial = 60;

}  // namespace

void PathControl::advance(const Sample& sample, bool may_pace, Verdicts& verdicts, DecisionSink sink) {
  if (!has_chosen_bbr() && (sample.min_rtt() < kDistantPath || sample.congestion.empty())) return;
  // The owner may have lifted the ceiling, and the program may have set a rate or an algorithm of its own.
  if (static_cast<double>(sample.max_rate()) != in_force_) in_force_ = kNoCeiling;
  may_pace_ = may_pace && (in_force_ != kNoCeiling || sample.max_rate() == kUnlimited);
  if (tolerates_loss(sample.congestion) != has_chosen_bbr()) {
    phase_ = Phase::watching;
    set_ceiling(kNoCeiling, sink, "the program has chosen a congestion control");
    return;
  }

  if (!may_pace_) set_ceiling(kNoCeiling, sink, "it might not be raised any more");

  const Phase before = phase_;
  if (verdict_.time == Time{} && sample.info.tcpi_notsent_bytes + sample.offered > 0) {
    if (const std::optional<PathVerdict> known = verdicts.find(sample.peer, sample.time)) adopt(*known, sample, sink);
  }
  const std::optional<Period> period = meter_.advance(sample, rounds_of_period(sample));
  if (period && phase_ == before) {
    best_rate_ = std::max(best_rate_, period->rate);
    queue_.add(*period, has_chosen_bbr());
    verdict_.crowding.add(*period, sample.time);
    verdict_.policer.forget_if_old(sample.time);
    // The first window leaves at once, under any ceiling, and a short queue drops some of it.
    const bool is_opening =
        std::exchange(is_opening_, false) && period->sent < kSegmentsOfAnOpening && period->lost <= 10;
    if (!is_opening || (phase_ == Phase::climbing && !verdict_.loss.cannot_explain(*period)))
      judge(*period, sample, sink);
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

void PathControl::judge(const Period& period, const Sample& sample, DecisionSink sink) {
  switch (phase_) {
    case Phase::watching: return watch(period, sample, sink);
    case Phase::climbing: return climb(period, sample, sink);
    case Phase::sharing: return share(period, sample, sink);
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
  if (!verdict.needs_bbr || (!may_pace_ && (ceiling != kNoCeiling || !verdict.loss.is_proven()))) return;
  begin_bbr(ceiling, sample, sink, "another connection to this peer has needed it");
  if (has_chosen_bbr() && ceiling != kNoCeiling) phase_ = Phase::sharing;
  is_opening_ = has_chosen_bbr();
}

void PathControl::watch(const Period& period, const Sample& sample, DecisionSink sink) {
  const PathLoss& loss = verdict_.loss;
  former_rate_ = std::max(former_rate_, period.rate);
  if (verdict_.policer.explains(period) || !idle_path_.advance(period, sample, verdict_.loss)) return;
  if (verdict_.policer.leaves_nothing_to_gain(period, sample.time) || (!may_pace_ && !loss.is_proven())) return;
  if (sample.info.tcpi_notsent_bytes > 0) {
    // After a burst of loss the window is still far more than the path carries.
    const double window = idle_path_.was_burst() ? 0 : sample.info.tcpi_snd_cwnd;
    best_rate_ = std::max(period.rate, window * period.mss / Span(sample.rtt()).count());
  }
  const bool trusts_loss = !verdict_.policer.is_known();
  const double gain = trusts_loss && idle_path_.last_loss_was_lone() && loss.seems_high() ? kBoldGain : kCarefulGain;
  begin_bbr(trusts_loss && loss.is_proven() ? kNoCeiling : gain * best_rate_, sample, sink,
            Evidence::of("data waits while the path has no queue; it lost ", static_cast<int>(loss.lost()), " of ",
                         static_cast<int>(loss.sent()), " segments"));
  has_overflowed_ = idle_path_.was_burst();
}

bool PathControl::in_trial() const { return has_chosen_bbr() && !has_caused_loss_ && rounds_shared_ < kRoundsOfATrial; }

void PathControl::abandon(DecisionSink sink) {
  if (!has_chosen_bbr()) return;
  if (in_trial() || !verdict_.loss.is_proven() || has_caused_loss_)
    return end_bbr(sink, "nobody would hold bbr back any more");
  set_ceiling(kNoCeiling, sink, "nobody would raise it any more");
}

void PathControl::begin_climb() {
  phase_ = Phase::climbing;
  rounds_shared_ = rate_at_restart_ = 0;
  has_caused_loss_ = has_overflowed_ = false;
  queue_.begin_climb();
  streak_ = {};
  unconfirmed_.reset();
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
  set_ceiling(kNoCeiling, sink, "bbr has ended");
  phase_ = Phase::watching;
  verdict_.ceiling = {};
}

bool PathControl::set_ceiling(double rate, DecisionSink sink, std::string_view evidence) {
  constexpr double kWorthACall = 0.02;
  constexpr std::int64_t kKilobit = 125;
  const bool ends = rate == kNoCeiling;
  if (rate == in_force_ || (rate > (1 - kWorthACall) * in_force_ && rate < (1 + kWorthACall) * in_force_)) return true;
  if (!ends && (!may_pace_ || !(rate >= kKilobit))) return false;
  const std::int64_t number = ends ? kUnlimited : static_cast<std::int64_t>(rate) / kKilobit * kKilobit;
  if (!sink({Key::max_rate, Value::of(number), Evidence::of(evidence), /*is_optional=*/true})) return false;
  in_force_ = ends ? rate : static_cast<double>(number);
  return true;
}

}  // namespace nagle
