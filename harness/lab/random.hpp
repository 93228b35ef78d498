// The lab's random numbers. The standard distributions differ between libraries, and a seed must mean the same
// everywhere.
#pragma once

#include <random>

namespace nagle::lab {

/// From 0 up to 1.
inline double uniform(std::mt19937_64& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

}  // namespace nagle::lab
