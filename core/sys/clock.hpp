// The monotonic clock. std::chrono::steady_clock::now lives in the C++ runtime, which the library does not link.
#pragma once

#include <chrono>
#include <ctime>

namespace nagle {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;
/// For arithmetic.
using Span = std::chrono::duration<double>;

inline Time read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return Time{std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec}};
}

inline Time now() { return read_clock(CLOCK_MONOTONIC); }
/// A quarter of the cost, and up to one timer tick behind.
inline Time coarse_now() { return read_clock(CLOCK_MONOTONIC_COARSE); }

/// A span of time as the kernel's original calls take it, whatever size libc gives time_t.
struct KernelSpan {
  explicit KernelSpan(Duration span)
      : seconds(static_cast<long>(span / std::chrono::seconds{1})),
        nanoseconds(static_cast<long>((span % std::chrono::seconds{1}).count())) {}

  long seconds;
  long nanoseconds;
};

}  // namespace nagle
