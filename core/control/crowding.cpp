#include "control/crowding.hpp"

#include <utility>

namespace nagle {

using namespace std::chrono_literals;

void Crowding::see(const Period& period, Time time) {
  // The link may have become slower, so a top is forgotten after once or twice this time.
  constexpr auto kMemory = 15s;
  if (time - since_ > kMemory) {
    earlier_top_ = time - since_ > 2 * kMemory ? 0 : top_;
    top_ = 0;
    since_ = time;
  }
  // Two periods in a row, since a policer's bucket lets one through at any rate.
  const double rate = period.is_unbroken ? period.rate : 0;
  top_ = std::max(top_, std::min(rate, std::exchange(last_rate_, rate)));
  if (period.is_full_time) least_added_rtt_ = std::min(least_added_rtt_, period.added_rtt);
}

void Crowding::was_full(const Period& period) {
  constexpr double kSmallWindow = 36;
  constexpr int kMostShortfalls = 4;
  if (!is_wired(period) || !period.is_unbroken || !period.is_full_time) return;
  has_queued_ = has_queued_ || shows_queue(period);
  // A policer's bucket adds to the top, and any queue would show if a packet takes a millisecond.
  const double part_when_alone = has_queued_ ? 0.95 : 0.91;
  shortfalls_ = std::clamp(shortfalls_ + (period.rate < part_when_alone * top() ? 1 : -1), 0, kMostShortfalls);
  has_overflowed_ = has_overflowed_ || (period.lost >= 10 && period.loss() > 0.1);
  is_blind_ = has_overflowed_ && !has_queued_ && period.window_at(top()) < kSmallWindow && Span(period.mss / top()) > 0.8ms;
}

}  // namespace nagle
