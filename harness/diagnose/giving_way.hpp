// How long a transfer under `max_delay` gave way to other traffic, and what that cost it.
#pragma once

#include <map>
#include <span>

#include "diagnose/judge.hpp"

namespace nagle {

class GivingWay {
 public:
  struct Outcome {
    Seconds time{};
    /// The time that it would have saved at its best rate. Nothing if it never had the line to itself.
    std::optional<Seconds> cost{};
  };

  /// The connections of one period.
  void add(std::span<const Evidence> connections, std::span<const Limits> limits);
  [[nodiscard]] Outcome outcome() const;

 private:
  /// The periods whose rates were within a tenth of one another.
  struct Level {
    double rate = 0;
    Seconds time{};
    Seconds pressed{};  ///< the delay was above its target, or packets were lost
    Seconds crowded{};  ///< it was far above, which this transfer would not have caused
  };

  std::map<long, Level, std::greater<>> levels_;  ///< the fastest first
};

}  // namespace nagle
