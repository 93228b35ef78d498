// The share of a connection's packets that its path loses, apart from those that the sender's own overshoot costs.
#pragma once

#include <optional>
#include <vector>

#include "tcp/sample.hpp"

namespace nagle {

/// The path's losses are scattered, and an overflowing queue's come in bursts. So it counts losses in runs of segments.
/// It leaves out the runs that have more than chance can explain, and those with a queue if enough had none.
class ScatteredLoss {
 public:
  void read(const Sample& sample);

  /// Of what this end sent. Nothing if that was too little to tell.
  [[nodiscard]] std::optional<double> outward() const;
  /// Of what it received. A receiver sees only gaps, so this holds for a sender that loses one packet at a time.
  [[nodiscard]] std::optional<double> inward() const;

 private:
  struct Run {
    float sent = 0;
    float lost = 0;
    bool queued = false;
  };

  std::vector<Run> runs_;   ///< the latest
  std::uint32_t sent_ = 0;  ///< the totals when this run began
  std::uint32_t lost_ = 0;
  bool queued_ = false;  ///< at the end of the last run, whose losses are repaired in this one
  std::uint64_t bytes_received_ = 0;
  std::uint32_t received_ = 0;
  std::uint32_t out_of_order_ = 0;
  std::uint32_t gaps_ = 0;
  bool had_gap_ = false;
};

}  // namespace nagle
