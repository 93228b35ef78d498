// A recorded link in mahimahi's format: each line is a millisecond at which 1,500 bytes may cross. It repeats.
#pragma once

#include <memory>
#include <string>

#include "lab/link.hpp"

namespace nagle::lab {

/// Throws WrongCall.
std::shared_ptr<const Recording> read_recording(const std::string& path);

/// Plays a recording from the first packet on.
class Replay {
 public:
  explicit Replay(std::shared_ptr<const Recording> recording) : recording_(std::move(recording)) {}

  [[nodiscard]] const Recording* recording() const { return recording_.get(); }
  /// When a packet whose turn comes at `time` has crossed. The times must not go backwards.
  Time cross(Time time, std::size_t bytes);

 private:
  [[nodiscard]] Time moment() const { return lap_start_ + (*recording_)[line_]; }
  void next_line();

  std::shared_ptr<const Recording> recording_;
  Time lap_start_{};
  std::size_t line_ = 0;
  std::size_t used_ = 0;  ///< of that line's bytes
};

}  // namespace nagle::lab
