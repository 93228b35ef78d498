// Keeps an exchange from waiting for a delayed ACK, which Nagle's algorithm at either end makes it do.
//
// A cure hides the stall that is its evidence. So each runs out, after an ever longer time, to see whether it is still
// needed.
#pragma once

#include "control/decision.hpp"

namespace nagle {

/// Linux delays an ACK by 40 ms at least, which a clock that counts timer ticks may show as 30. Others take up to 200.
constexpr bool may_be_delayed_ack(Duration pause) {
  return pause >= std::chrono::milliseconds{30} && pause <= std::chrono::milliseconds{500};
}

class StallGuard {
 public:
  /// So many quick ACKs are reason to take a sample. They last for a login by ssh or TLS.
  static constexpr std::uint32_t kQuickacksPerLook = 32;
  /// A longer run of writes is a stream, not a request.
  static constexpr std::uint32_t kLongestRequest = 32;

  void advance(const Sample& sample, const ProgramCalls& calls, DecisionSink sink);

  /// Whether to acknowledge a part of a message at once, before the program waits for the rest.
  [[nodiscard]] bool wants_quickack() const { return quickack_ != Quickack::off; }
  /// Whether a stall has shown that to be needed.
  [[nodiscard]] bool needs_quickack() const { return quickack_ == Quickack::needed; }
  /// Whether to push each write of a request past Nagle's algorithm, since no hook sees the wait that follows.
  [[nodiscard]] bool wants_push() const { return push_; }

 private:
  /// A login would be over before it gave evidence, so a connection opens with quick ACKs.
  enum class Quickack : std::uint8_t { opening, off, needed };

  void judge_quickack(const Sample& sample, const ProgramCalls& calls, DecisionSink sink);
  void judge_push(const Sample& sample, const ProgramCalls& calls, DecisionSink sink);

  Quickack quickack_ = Quickack::opening;
  bool push_ = false;
  std::uint32_t quickacks_ = 0;  ///< since they were last judged, like the answers
  std::uint32_t answers_ = 0;
  std::uint32_t segments_in_ = 0;  ///< the kernel's total at that time
  Backoff quickack_term_;
  Backoff push_term_;
  Time opened_{};
};

}  // namespace nagle
