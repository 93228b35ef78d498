// Tells a busy connection from one that moves a few bytes now and then, with no system call.
//
// It is a leaky bucket: the program's reads and writes fill it, and the connection is busy while it overflows.
#pragma once

#include <algorithm>

#include "runtime/relaxed.hpp"
#include "sys/clock.hpp"

namespace nagle::steer {

/// All zero bytes is an empty one. Threads that race on it can only lose a count.
class TrafficMeter {
 public:
  /// A little over a first flight of ten segments, which leaves before any steering could act.
  static constexpr std::size_t kBurst = 16 * 1024;

  void reset() { empty_at_ = Time{}; }

  /// Counts a read or a write, and says whether the connection is busy.
  bool add(std::size_t bytes, Time time) {
    const Time empty_at = std::max(empty_at_.get(), time) + time_to_drain(std::min(bytes, kBurst));
    const Time when_full = time + time_to_drain(kBurst);
    empty_at_ = std::min(empty_at, when_full);
    return empty_at >= when_full;
  }

 private:
  /// At 5 kB/s, which is about the least that `max_delay` leaves to a connection that gives way.
  static constexpr Duration time_to_drain(std::size_t bytes) {
    return static_cast<std::int64_t>(bytes) * std::chrono::microseconds{200};
  }

  Relaxed<Time> empty_at_;
};

}  // namespace nagle::steer
