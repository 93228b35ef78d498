#include "control/congestion_trial.hpp"

#include "control/predicates.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;

// bbr is judged in windows of so many round trips. Its start overshoots any short queue, for a window or two.
constexpr int kWindow = 6;
constexpr int kStartWindows = 3;
constexpr int kTrialWindows = 20;
constexpr int kLongestCheck = 128;

/// cubic's rate goes with the inverse root of the loss, so a neighbour keeps over 60% of it if bbr adds no more.
constexpr double kTolerableGrowth = 2.5;

/// bbr loses more than this at a shallow queue or a policer, so such a trial is checked at once. Any other runs its
/// course first, since the check costs about a second of sending.
constexpr double kSuspiciousLoss = 0.02;

/// Losses that come one by one leave a window of about 1.2 over the root of their share. Above 3 over that root, they
/// came in a burst.
constexpr double kBurstWindowSquared = 3 * 3;

/// The kernel counts busy time in timer ticks, so a short round trip counts as this long.
std::chrono::microseconds round_trips(int count, const Sample& sample) {
  return count * std::max<std::chrono::microseconds>(sample.min_rtt(), 10ms);
}

}  // namespace

void CongestionTrial::Tally::add(const Tally& other) {
  sent += other.sent;
  lost += other.lost;
  busy += other.busy;
}

void CongestionTrial::advance(const Sample& sample, DecisionSink sink) {
  // A retransmission that proves needless is taken off the kernel's count later, so that count can fall.
  const bool lost_more = static_cast<std::int32_t>(sample.segments_lost() - totals_.lost) > 0;
  const Tally totals{sample.info.tcpi_data_segs_out, lost_more ? sample.segments_lost() : totals_.lost,
                     std::chrono::microseconds{sample.info.tcpi_busy_time}};
  const Tally step{totals.sent - totals_.sent, totals.lost - totals_.lost, totals.busy - totals_.busy};
  totals_ = totals;
  window_.add(step);
  switch (phase_) {
    case Phase::watching: return watch(sample, sink);
    case Phase::checking: return check(sample, step, sink);
    case Phase::trying:
    case Phase::confirmed: return run_bbr(sample, sink);
  }
}

void CongestionTrial::abandon(DecisionSink sink) {
  if (phase_ == Phase::trying) decide(sink, Key::congestion, Value::named(former_), "the trial is cut short");
  if (in_trial()) enter(Phase::watching);
}

void CongestionTrial::enter(Phase phase) {
  phase_ = phase;
  window_ = phase_sum_ = {};
  peak_rtt_ = slow_for_ = {};
  evidence_ = lossy_windows_ = windows_ = 0;
}

/// Scores each loss. A queue, or many losses at once, speak for congestion; frequent single losses speak against it.
void CongestionTrial::watch(const Sample& sample, DecisionSink sink) {
  constexpr int kEnough = 3;
  peak_rtt_ = std::max(peak_rtt_, sample.rtt());
  if (window_.lost == 0) return;
  const Tally since_last_loss = std::exchange(window_, {});
  const std::chrono::microseconds peak = std::exchange(peak_rtt_, {});
  const double window = sample.info.tcpi_snd_cwnd;
  const bool burst = since_last_loss.lost > 3 && window * window * since_last_loss.loss() > kBurstWindowSquared;
  const bool frequent = since_last_loss.loss() >= 1.0 / 400;
  if (burst || is_queued(peak, sample.min_rtt()) || !is_lossy(since_last_loss.loss())) {
    evidence_ = burst ? -kEnough : std::min(evidence_, 0);
    phase_sum_ = {};
    return;
  }
  phase_sum_.add(since_last_loss);
  evidence_ = std::min(evidence_ + (frequent ? kEnough : 1), kEnough);
  if (evidence_ < kEnough || sample.info.tcpi_notsent_bytes == 0 || sample.min_rtt() < kDistantPath ||
      sample.congestion.empty() || tolerates_loss(sample.congestion) || !retry_.is_over(sample.time)) {
    return;
  }
  former_ = sample.congestion;
  if (!decide(sink, Key::congestion, Value::named("bbr"), "a trial: ", phase_sum_.lost, " of ", phase_sum_.sent,
              " segments lost with no queue (round trip ", peak / 1ms, " ms, least ", sample.min_rtt() / 1ms, " ms)")) {
    retry_.start(sample.time, 1min);
    return enter(Phase::watching);
  }
  tolerated_loss_ = frequent ? kSuspiciousLoss : kTolerableGrowth / 400;
  enter(Phase::trying);
}

/// Goes to the check when the trial is over, and sooner if the loss has grown with the rate.
void CongestionTrial::run_bbr(const Sample& sample, DecisionSink sink) {
  if (window_.busy < round_trips(kWindow, sample)) return;
  if (!tolerates_loss(sample.congestion)) {  // the program chose another
    retry_.start(sample.time, 1min);
    return enter(Phase::watching);
  }
  const Tally window = std::exchange(window_, {});
  const bool trying = phase_ == Phase::trying;
  if (trying && ++windows_ > kStartWindows) phase_sum_.add(window);
  lossy_windows_ = window.lost >= 4 && window.loss() > tolerated_loss_ ? lossy_windows_ + 1 : 0;
  bbr_loss_ = lossy_windows_ > 1 ? std::min(bbr_loss_, window.loss()) : window.loss();
  if (lossy_windows_ < kStartWindows) {
    if (!trying || windows_ < kTrialWindows) return;
    bbr_loss_ = phase_sum_.loss();
  }
  decide(sink, Key::congestion, Value::named(former_), "bbr lost ", static_cast<int>(bbr_loss_ * 1000),
         " segments in 1000; a check whether that ends at a lower rate");
  bbr_segments_per_rtt_ = (window.sent - window.lost) * (std::chrono::duration<double>(sample.min_rtt()) / window.busy);
  enter(Phase::checking);
}

void CongestionTrial::check(const Sample& sample, const Tally& step, DecisionSink sink) {
  // A loss shows a round trip after its packet left, so the first slow one still shows those of the fast sending.
  if (slow_for_ >= sample.rtt()) phase_sum_.add(step);
  const double share = sample.info.tcpi_snd_cwnd / bbr_segments_per_rtt_;
  slow_for_ = share <= 0.7 ? slow_for_ + step.busy : 0us;

  // A writer that waits for a large buffer to drain gives few samples. One is enough if steady loss has meanwhile cut
  // the window to a third: the neighbours that bbr pushed aside cannot have taken that much back so soon.
  const bool collapsed = share <= 1.0 / 3 && window_.busy <= round_trips(5 * kWindow, sample) &&
                         bbr_loss_ <= kSuspiciousLoss && step.loss() <= 2 * bbr_loss_;
  const auto goes_on = [this](const Tally& tally) {
    return tally.lost >= 4 && tally.loss() * kTolerableGrowth >= bbr_loss_;
  };
  const Tally& seen = collapsed && goes_on(step) ? step : phase_sum_;
  if (goes_on(seen)) {
    decide(sink, Key::congestion, Value::named("bbr"), "the loss is random: ", seen.lost, " of ", seen.sent,
           " segments lost at a lower rate");
    tolerated_loss_ = std::max(kTolerableGrowth / 400, 2 * bbr_loss_);
    enter(Phase::confirmed);
  } else if (seen.sent * bbr_loss_ >= 20 || window_.busy >= round_trips(kLongestCheck, sample)) {
    if (seen.sent == 0) {
      decide(sink, Key::congestion, Value::named(former_), "the loss was no limit: the rate holds without bbr");
    } else {
      decide(sink, Key::congestion, Value::named(former_), "the loss was congestion: ", seen.lost, " of ", seen.sent,
             " segments lost at a lower rate");
    }
    retry_.start(sample.time, 20s);
    enter(Phase::watching);
  }
}

}  // namespace nagle
