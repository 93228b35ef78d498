// Whether the emulator did what the model said.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace nagle::lab {

class Punctuality {
 public:
  /// A packet is late by more than 1 ms or 5% of the round trip, whichever is longer.
  explicit Punctuality(std::chrono::microseconds rtt);

  void delivered(std::chrono::nanoseconds after_due);
  void lost(std::uint64_t packets) { lost_ += packets; }

  /// A warning, if so much was late or lost that measurements would show it.
  [[nodiscard]] std::optional<std::string> complaint() const;

 private:
  std::chrono::nanoseconds tolerance_;
  std::chrono::nanoseconds worst_{};
  std::uint64_t delivered_ = 0;
  std::uint64_t late_ = 0;
  std::uint64_t lost_ = 0;
};

}  // namespace nagle::lab
