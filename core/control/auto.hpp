// What `auto` decides from the kernel's counters alone, under either owner. It makes no system call: samples go in, and
// decisions come out.
#pragma once

#include "control/buffer_trial.hpp"
#include "control/congestion_trial.hpp"

namespace nagle {

class AutoController {
 public:
  /// The first sample's totals count as evidence.
  void advance(const Sample& sample, DecisionSink sink) {
    congestion_.advance(sample, sink);
    send_buffer_.advance(sample, sink);
    receive_buffer_.advance(sample, sink);
  }

  /// Takes back the trials that are in progress, since nobody will judge them.
  void abandon(DecisionSink sink) {
    congestion_.abandon(sink);
    send_buffer_.abandon(sink);
    receive_buffer_.abandon(sink);
  }

  /// Whether an option has been changed that may yet have to be changed back.
  [[nodiscard]] bool in_trial() const {
    return congestion_.in_trial() || send_buffer_.in_trial() || receive_buffer_.in_trial();
  }

 private:
  CongestionTrial congestion_;
  BufferTrial send_buffer_{Key::sndbuf};
  BufferTrial receive_buffer_{Key::rcvbuf};
};

}  // namespace nagle
