// The decisions of `auto` for one connection. It makes no system call: samples go in, and decisions come out.
#pragma once

#include "control/buffer_trial.hpp"
#include "control/congestion_trial.hpp"
#include "control/cork_trial.hpp"
#include "control/stall_guard.hpp"
#include "control/unsent_queue.hpp"

namespace nagle {

inline constexpr std::string_view kBulkMarkEvidence = "the program marks its packets as bulk";

class AutoController {
 public:
  /// Without `calls` it decides only what can be set from outside the process. With them it also decides `coalesce`,
  /// `quickack`, `nagle` and `notsent_lowat`, which are not set once but carried out around the program's calls.
  /// The first sample's totals count as evidence.
  void advance(const Sample& sample, const ProgramCalls* calls, DecisionSink sink);

  /// Whether an option has been changed that may yet have to be changed back.
  [[nodiscard]] bool in_trial() const {
    return congestion_.in_trial() || send_buffer_.in_trial() || receive_buffer_.in_trial();
  }
  [[nodiscard]] const CorkTrial& cork() const { return cork_; }
  [[nodiscard]] const StallGuard& stalls() const { return stalls_; }
  [[nodiscard]] const UnsentQueue& unsent_queue() const { return unsent_queue_; }

 private:
  bool was_marked_ = false;
  CongestionTrial congestion_;
  BufferTrial send_buffer_{Key::sndbuf};
  BufferTrial receive_buffer_{Key::rcvbuf};
  CorkTrial cork_;
  StallGuard stalls_;
  UnsentQueue unsent_queue_;
};

}  // namespace nagle
