#include "lab/codel.hpp"

#include <algorithm>
#include <cmath>

namespace nagle::lab {

bool Codel::drops(Time now, Time::duration waited, Time::duration target, bool is_last) {
  const Time::duration interval = 20 * target;  // 100 ms for the usual 5 ms
  if (waited < target || is_last) {
    above_since_.reset();
    is_dropping_ = false;
    return false;
  }
  if (!above_since_) above_since_ = now;
  if (now < (is_dropping_ ? next_drop_ : *above_since_ + interval)) return false;
  if (is_dropping_) {
    ++drops_;
  } else {
    // A queue that comes back soon is met with the drop rate that ended it last time.
    const bool is_soon = now - next_drop_ < 16 * interval;
    drops_ = drops_at_start_ = is_soon ? std::max<std::int64_t>(drops_ - drops_at_start_, 1) : 1;
    is_dropping_ = true;
    next_drop_ = now;
  }
  next_drop_ += std::chrono::round<Time::duration>(interval / std::sqrt(static_cast<double>(drops_)));
  return true;
}

}  // namespace nagle::lab
