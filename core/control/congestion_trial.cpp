#include "control/congestion_trial.hpp"

#include "control/predicates.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;

// These are in round trips.
constexpr int kWindow = 8;
constexpr int kTrial = 48;
constexpr int kLongestCheck = 128;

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

void CongestionTrial::enter(Phase phase) {
  phase_ = phase;
  window_ = phase_sum_ = {};
  peak_rtt_ = slow_for_ = {};
  score_ = 0;
}

/// Scores each loss. A queue, or many losses at once, speak for congestion; frequent single losses speak against it.
void CongestionTrial::watch(const Sample& sample, DecisionSink sink) {
  constexpr int kEnough = 3;
  peak_rtt_ = std::max(peak_rtt_, sample.rtt());
  if (window_.lost == 0) return;
  const Tally since_last_loss = std::exchange(window_, {});
  const std::chrono::microseconds peak = std::exchange(peak_rtt_, {});
  const bool burst = since_last_loss.lost > 3 + since_last_loss.sent / 20;
  if (burst || is_queued(peak, sample.min_rtt()) || !is_lossy(since_last_loss.loss())) {
    score_ = burst ? -kEnough : std::min(score_, 0);
    phase_sum_ = {};
    return;
  }
  phase_sum_.add(since_last_loss);
  score_ = std::min(score_ + (since_last_loss.loss() >= 1.0 / 400 ? kEnough : 1), kEnough);
  if (score_ < kEnough || sample.info.tcpi_notsent_bytes == 0 || sample.min_rtt() < kDistantPath ||
      sample.congestion.empty() || tolerates_loss(sample.congestion) || !retry_.is_over(sample.time)) {
    return;
  }
  former_ = sample.congestion;
  decide(sink, Key::congestion, Value::named("bbr"), "a trial: ", phase_sum_.lost, " of ", phase_sum_.sent,
         " segments lost with no queue (round trip ", peak / 1ms, " ms, least ", sample.min_rtt() / 1ms, " ms)");
  expected_loss_ = phase_sum_.loss();
  enter(Phase::trying);
}

/// Goes to the check when the trial is over, and sooner if the loss has grown with the rate.
void CongestionTrial::run_bbr(const Sample& sample, DecisionSink sink) {
  if (window_.busy < round_trips(kWindow, sample)) return;
  if (!tolerates_loss(sample.congestion)) {  // the kernel refused bbr, or the program chose another
    retry_.start(sample.time, 1min);
    return enter(Phase::watching);
  }
  const Tally window = std::exchange(window_, {});
  phase_sum_.add(window);
  const bool grew = window.lost >= 8 && window.loss() > 2 * expected_loss_ + 0.005;
  score_ = grew ? score_ + 1 : 0;
  const bool trying = phase_ == Phase::trying;
  if (trying ? !grew && phase_sum_.busy < round_trips(kTrial, sample) : score_ < 2) return;

  const Tally& measured = grew ? window : phase_sum_;
  decide(sink, Key::congestion, Value::named(former_), "bbr lost ", measured.lost, " of ", measured.sent,
         " segments; a check whether the loss ends at a lower rate");
  bbr_loss_ = measured.loss();
  bbr_segments_per_rtt_ = (window.sent - window.lost) * (std::chrono::duration<double>(sample.min_rtt()) / window.busy);
  enter(Phase::checking);
}

void CongestionTrial::check(const Sample& sample, const Tally& step, DecisionSink sink) {
  // A loss shows a round trip after its packet left, so the first slow ones still show those of the fast sending.
  if (slow_for_ > 2 * sample.rtt()) phase_sum_.add(step);
  const bool slow = sample.info.tcpi_snd_cwnd <= bbr_segments_per_rtt_ / 2;
  slow_for_ = slow ? slow_for_ + step.busy : 0us;

  const Tally& seen = phase_sum_;
  if (seen.lost >= 4 && seen.loss() >= bbr_loss_ / 2) {
    decide(sink, Key::congestion, Value::named("bbr"), "the loss is random: ", seen.lost, " of ", seen.sent,
           " segments lost at under half the rate");
    expected_loss_ = bbr_loss_;
    enter(Phase::confirmed);
  } else if (seen.sent * bbr_loss_ >= 20 || window_.busy >= round_trips(kLongestCheck, sample)) {
    decide(sink, Key::congestion, Value::named(former_), "the loss was congestion: ", seen.lost, " of ", seen.sent,
           " segments lost at under half the rate");
    retry_.start(sample.time, 20s);
    enter(Phase::watching);
  }
}

}  // namespace nagle
