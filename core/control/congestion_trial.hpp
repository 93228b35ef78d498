// Moves a connection to bbr where packets are lost at random, and nowhere else.
//
// cubic takes every loss for congestion, and bbr takes none for it. So bbr cures a lossy path, but starves its
// neighbours at a shallow queue or a policer, which also drop packets without delaying them. The two kinds of loss
// differ in that congestion ends when the sender slows down. So every trial of bbr is followed by a check under the
// former algorithm, and bbr stays only if the loss goes on at a lower rate.
//
//   watching --single losses, no queue--> trying --20 windows, or much loss--> checking --the loss goes on--> confirmed
//      ^                                                                        |    ^                           |
//      +------------------------------the loss ends-----------------------------+    +-----the loss doubles------+
#pragma once

#include "control/decision.hpp"

namespace nagle {

class CongestionTrial {
 public:
  void advance(const Sample& sample, DecisionSink sink);
  void abandon(DecisionSink sink);
  [[nodiscard]] bool in_trial() const { return phase_ == Phase::trying || phase_ == Phase::checking; }

 private:
  enum class Phase : std::uint8_t { watching, trying, checking, confirmed };

  /// A stretch of sending. Its time leaves out the moments in which there was nothing to send.
  struct Tally {
    std::uint32_t sent = 0;
    std::uint32_t lost = 0;
    std::chrono::microseconds busy{};

    void add(const Tally& other);
    [[nodiscard]] double loss() const { return sent == 0 ? 0 : static_cast<double>(lost) / sent; }
  };

  void watch(const Sample& sample, DecisionSink sink);
  void run_bbr(const Sample& sample, DecisionSink sink);
  void check(const Sample& sample, const Tally& step, DecisionSink sink);
  void enter(Phase phase);

  Phase phase_ = Phase::watching;
  Tally totals_;     ///< the kernel's, at the last sample
  Tally window_;     ///< since the last loss while watching, else since the last judgement
  Tally phase_sum_;  ///< of the losses that scored, of the trial after its start, or of the slow sending
  std::chrono::microseconds peak_rtt_{};
  std::chrono::microseconds slow_for_{};
  int evidence_ = 0;       ///< of random loss, while watching
  int lossy_windows_ = 0;  ///< in a row, under bbr
  int windows_ = 0;
  double tolerated_loss_ = 0;  ///< more than this under bbr calls for a check
  double bbr_loss_ = 0;
  double bbr_segments_per_rtt_ = 0;
  CongestionName former_;
  Backoff retry_;
};

}  // namespace nagle
