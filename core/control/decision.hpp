// What the parts of `auto` are told, besides a Sample, and how they answer.
#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "policy/settings.hpp"
#include "sys/function_ref.hpp"
#include "tcp/sample.hpp"

namespace nagle {

/// A write below this size gains from being joined with others.
inline constexpr std::size_t kSmallWrite = 4096;

/// Over a shorter path the window grows back at once after a loss, and any usual buffer is large enough.
inline constexpr std::chrono::milliseconds kDistantPath{2};

/// What the program did with a connection since the last sample. Only the library can see this.
struct ProgramCalls {
  std::uint32_t small_writes = 0;
  std::uint32_t answers = 0;    ///< reads that followed a write
  std::uint32_t quickacks = 0;  ///< that were sent on the controller's behalf
  /// The program has just waited this long for the rest of a message, or for an answer that it reads through stdio.
  std::chrono::milliseconds read_pause{};
  /// It has just waited this long after a few writes, of which Nagle's algorithm may have held the last.
  std::chrono::milliseconds write_pause{};
  bool duplex = false;  ///< when it last waited for room to write, it waited for input too
};

struct Decision {
  Key key;
  Value value;  ///< unset: the key goes back to the program
  Text<127> evidence;
};

using DecisionSink = FunctionRef<void(const Decision&)>;

template <class... Parts>
[[gnu::noinline]] void decide(DecisionSink sink, Key key, const Value& value, const Parts&... evidence) {
  Decision decision{key, value, {}};
  decision.evidence.add(evidence...);
  sink(decision);
}

/// A wait that is four times as long each time, so that repeating a trial costs an ever smaller share of the time.
class Backoff {
 public:
  void start(Time time, std::chrono::milliseconds first) {
    constexpr int kMostSteps = 4;
    end_ = time + first * (1 << (2 * steps_));
    steps_ = std::min(steps_ + 1, kMostSteps);
  }
  [[nodiscard]] bool is_over(Time time) const { return time >= end_; }

 private:
  Time end_{};
  int steps_ = 0;
};

}  // namespace nagle
