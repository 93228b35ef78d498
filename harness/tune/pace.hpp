// How long a transfer goes on, and which part of it counts.
#pragma once

#include <cstddef>
#include <span>

#include "tune/run.hpp"

namespace nagle::tune {

/// How far a transfer had come, counted from the end of the login.
struct Checkpoint {
  Seconds time{};
  double bytes = 0;
};

/// The time that one transfer should take, so that a whole search fits the budget. One still speeding up gets more.
Seconds time_per_run(Seconds budget, Seconds login);

struct Interval {
  std::size_t from = 0;  ///< the rate counts from this checkpoint to the last
  bool steady = false;   ///< it is about what it was a while before
  bool enough = false;   ///< steady, or out of time
};

/// Picks the end of a transfer, which slow start has left behind. `checkpoints` must not be empty.
Interval latest_interval(std::span<const Checkpoint> checkpoints, Seconds now, Seconds rtt, Seconds run_time);

}  // namespace nagle::tune
