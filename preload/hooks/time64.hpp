// On 32-bit systems, a program built with _TIME_BITS=64 calls a second set of names.
#pragma once

#include <features.h>

#include <cstdint>

#define NAGLE_HAS_TIME64_NAMES (__TIMESIZE == 32)

namespace nagle {

/// Their timespec and timeval. Half of `fraction` may be padding.
struct Span64 {
  std::int64_t seconds;
  std::int64_t fraction;
};

}  // namespace nagle
