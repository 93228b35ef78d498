// How the parts of `auto` answer a Sample.
#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "policy/settings.hpp"
#include "sys/function_ref.hpp"
#include "tcp/sample.hpp"

namespace nagle {

/// Over a shorter path the window grows back at once after a loss, and any usual buffer is large enough.
inline constexpr std::chrono::milliseconds kDistantPath{2};

struct Decision {
  Key key;
  Value value;  ///< unset: the key goes back to the program
  Text<127> evidence;
  bool is_optional = false;  ///< the user need not hear of it if the kernel would not grant it in full
};

/// Returns whether the decision was carried out. The policy or the kernel may refuse it.
using DecisionSink = FunctionRef<bool(const Decision&)>;

template <class... Parts>
[[gnu::noinline]] bool decide(DecisionSink sink, Key key, const Value& value, const Parts&... evidence) {
  Decision decision{key, value, {}};
  decision.evidence.add(evidence...);
  return sink(decision);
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
