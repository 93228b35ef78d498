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
  constexpr double kShort = 0.95;
  constexpr int kMostShortfalls = 4;
  // A radio's rate varies by itself.
  const bool is_wired = least_added_rtt_ < 1500us + Span(1.5 * period.mss / top());
  if (!is_wired || !period.is_unbroken || !period.is_full_time) return;
  shortfalls_ = std::clamp(shortfalls_ + (period.rate < kShort * top() ? 1 : -1), 0, kMostShortfalls);
}

}  // namespace nagle
