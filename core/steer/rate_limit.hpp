// Shares `upload` or `download` among the connections that it covers.
//
// Every busy connection gets the same ceiling, which is the limit over the number of them that reach it. So what one
// leaves unused goes to the others. What the total then exceeds the limit by is paid back within a second or two, up
// to a quarter of a second's worth.
#pragma once

#include <algorithm>

#include "steer/flow.hpp"

namespace nagle {

/// What a connection may have of a limit, in bytes a second.
struct Share {
  double busy = 0;      ///< the same for all that reach it
  double starting = 0;  ///< less, since those that are idle may all start at once

  [[nodiscard]] double for_flow(const Flow& flow) const { return std::min(busy, std::max(starting, 3 * flow.rate())); }
};

class RateLimit {
 public:
  /// `limit` is in bytes a second.
  explicit constexpr RateLimit(double limit) : limit_(limit) {}

  /// Counts a connection's latest step.
  void charge(const Flow& flow) { debt_ += Span(flow.step().payload / limit_); }

  /// What the connections are doing together.
  struct Load {
    void add(const Flow& flow);

    double total_rate = 0;
    double highest_rate = 0;
    double burst = 0;  ///< the bytes that may leave at once, however low the rates are
    Span longest_rtt{};
    int connections = 0;
  };
  void advance(Time time, const Load& load);

  [[nodiscard]] double limit() const { return limit_; }
  [[nodiscard]] Share share() const { return {share_, 1.1 * limit_ / std::clamp(load_.connections, 1, 16)}; }
  /// Whether a burst is getting through.
  [[nodiscard]] bool is_overrun() const;
  /// Whether the total has stayed above the limit for seconds, although the shares are as small as they get.
  [[nodiscard]] bool is_exceeded() const;
  [[nodiscard]] const Load& load() const { return load_; }

 private:
  double limit_;
  double share_ = limit_;
  Span debt_{};  ///< the time that the excess would have taken at the limit
  Span exceeded_for_{};
  Load load_;
  Time time_{};
};

/// The receive window that gives a rate. That is the rate times the round trip, corrected by what really arrives.
class WindowForRate {
 public:
  double advance(const Flow& flow, double rate);

 private:
  double correction_ = 1;
};

}  // namespace nagle
