// What `auto` decides from the kernel's counters alone, under either owner. It makes no system call: samples go in, and
// decisions come out.
#pragma once

#include "control/buffer_growth.hpp"
#include "control/buffer_trial.hpp"
#include "control/path_control.hpp"

namespace nagle {

class AutoController {
 public:
  /// The first sample's totals count as evidence. `may_pace` allows a pacing ceiling, and `verdicts` are those of the
  /// connection's owner.
  void advance(const Sample& sample, bool may_pace, Verdicts& verdicts, DecisionSink sink) {
    path_.advance(sample, may_pace, verdicts, sink);
    if (!growth_.has_grown()) send_buffer_.advance(sample, sink);
    growth_.advance(sample, sink);
    receive_buffer_.advance(sample, sink);
  }

  /// Takes back the ceiling and the trials that are in progress, since nobody will judge them.
  void abandon(DecisionSink sink) {
    path_.abandon(sink);
    send_buffer_.abandon(sink);
    receive_buffer_.abandon(sink);
  }

  /// Whether an option has been changed that may yet have to be changed back.
  [[nodiscard]] bool in_trial() const {
    return path_.in_trial() || send_buffer_.in_trial() || receive_buffer_.in_trial();
  }
  [[nodiscard]] const PathControl& path() const { return path_; }

 private:
  PathControl path_;
  BufferTrial send_buffer_{Key::sndbuf};
  BufferGrowth growth_;
  BufferTrial receive_buffer_{Key::rcvbuf};
};

}  // namespace nagle
