// Corks a lasting stream of small writes that leave in a packet each, for as long as that makes the writer faster.
//
// Corking needs the deadline thread, which leaves glibc's stdio slower for good. So a short burst is not enough.
#pragma once

#include "control/decision.hpp"

namespace nagle {

class CorkTrial {
 public:
  void advance(const Sample& sample, const ProgramCalls& calls, DecisionSink sink);
  [[nodiscard]] bool is_on() const { return on_; }

 private:
  struct Tally {
    Duration time{};
    std::uint32_t writes = 0;
    std::uint32_t segments_out = 0;
    std::uint32_t segments_in = 0;

    [[nodiscard]] double writes_per_ms() const;
    [[nodiscard]] bool is_one_way() const;
  };

  void watch(const Sample& sample, DecisionSink sink);
  void judge(const Sample& sample, DecisionSink sink);

  bool on_ = false;
  std::uint8_t poor_windows_ = 0;
  std::uint8_t good_windows_ = 0;
  Tally totals_;  ///< at the last sample
  Tally window_;
  double uncorked_writes_per_ms_ = 0;
  Backoff retry_;
};

}  // namespace nagle
