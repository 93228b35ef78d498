// How long a transfer goes on, and which part of it counts.
#pragma once

#include <cstddef>
#include <span>

#include "tune/run.hpp"

namespace nagle::tune {

/// How far a transfer had come, counted from the end of the login.
struct Mark {
  Seconds time{};
  double bytes = 0;
};

/// The time that one transfer should take, so that a whole search fits the budget. One still speeding up gets more.
Seconds allowance_for(Seconds budget, Seconds login);

struct Stretch {
  std::size_t from = 0;  ///< the rate counts from this mark to the last
  bool settled = false;  ///< it is about what it was a while before
  bool enough = false;   ///< settled, or out of time
};

/// Picks the end of a transfer, which slow start has left behind. `marks` must not be empty.
Stretch latest_stretch(std::span<const Mark> marks, Seconds now, Seconds rtt, Seconds allowance);

}  // namespace nagle::tune
