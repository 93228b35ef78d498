// A model of a radio: its rate changes twice a second, and it hands packets over in bursts, in their order.
//
// Both depend on the seed and the time alone, so every sender meets the same radio.
#pragma once

#include <random>

#include "lab/link.hpp"

namespace nagle::lab {

/// The times given to each function must not go backwards.
class Radio {
 public:
  explicit Radio(std::uint64_t seed);

  /// The part of the link's rate that it has at `time`.
  double strength(Time time, double fade);
  /// The first burst from `time` on. The pauses between bursts are exponential, with the mean `pause`.
  Time next_burst(Time time, Time::duration pause);

 private:
  std::mt19937_64 fading_;
  std::mt19937_64 pausing_;
  double depth_ = 0;  ///< of the present fade, from 0 up to 1
  Time next_fade_{};
  Time burst_{};
};

}  // namespace nagle::lab
