#include "control/crowding.hpp"

#include <utility>

namespace nagle {

using namespace std::chrono_literals;

void Crowding::add(const Period& period, Time time) {
  // The link may have become slower, so a top is forgotten after once or twice this time.
  constexpr auto kMemory = 15s;
  if (time - top_since_ > kMemory) {
    earlier_top_ = time - top_since_ > 2 * kMemory ? 0 : top_;
    top_ = 0;
    top_since_ = time;
  }
  // Two periods in a row, since a policer's bucket lets one through at any rate.
  const double rate = period.is_unbroken ? period.rate : 0;
  top_ = std::max(top_, std::min(rate, std::exchange(last_rate_, rate)));

  // A wire that has always been full has not shown its least round trip, but it does show an even rate.
  if (!period.had_trace_of_queue() || rate < 0.985 * even_rate_ || rate > 1.015 * even_rate_) {
    even_rate_ = rate;
    even_since_ = time;
  }
  is_even_ = is_even_ || (rate > 0 && time - even_since_ > 800ms);
  has_been_near_least_ = has_been_near_least_ || (period.is_full_time && period.added_rtt < period.time_of(3));

  follows_clean_period_ = clean_periods_ > 0;
  loss_was_sudden_ = period.lost >= 3 && clean_periods_ == 2;
  clean_periods_ = period.lost == 0 ? std::min(clean_periods_ + 1, 2) : 0;

  constexpr double kRoundsOfAShortfall = 64;
  rounds_unjudged_ += period.rounds;
  periods_unjudged_ = std::min(periods_unjudged_ + 1, 2);
  if (rounds_unjudged_ > kRoundsOfAShortfall) {
    rounds_unjudged_ = 0;
    shortfalls_ = std::max(shortfalls_ - 1, 0);
  }
}

void Crowding::add_congestion(const Period& period, bool is_policed) {
  constexpr int kMostShortfalls = 4;
  const bool was_surely_full = period.had_trace_of_queue() || (period.lost >= 3 && follows_clean_period_) ||
                               (period.lost >= 6 && period.loss() > 0.01);
  if (!was_surely_full || !(period.is_wired || (is_even_ && has_been_near_least_)) || !period.is_unbroken ||
      !period.is_full_time || periods_unjudged_ == 0)
    return;
  has_queued_ = has_queued_ || period.had_queue_on_wire();
  const double part_when_alone = has_queued_ ? 0.95 : 0.91;  // a policer's bucket adds to the top
  // A lone sender empties that bucket and then loses much at once. Beside a neighbour it loses a little all the time.
  const bool has_crept_up = is_policed && !follows_clean_period_ && period.loss() < 0.03;
  const bool falls_short = has_crept_up || period.rate < part_when_alone * top();
  // bbr all but stops for 200 ms now and then, and a machine may stall. One such dip can lie in two periods.
  if (falls_short && shortfalls_ == 1 && (periods_unjudged_ < 2 || rounds_unjudged_ * period.min_rtt < 300ms)) return;
  shortfalls_ = std::clamp(shortfalls_ + (falls_short ? 1 : -1), 0, kMostShortfalls);
  periods_unjudged_ = 0;
  rounds_unjudged_ = 0;
}

}  // namespace nagle
