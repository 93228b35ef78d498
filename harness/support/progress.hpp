#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace nagle {

/// A line on stderr that is redrawn in place and erased with its owner. Silent unless stderr is a terminal.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  /// `done` is from 0 to 1.
  void show(double done, std::string_view text);
  /// Call it before printing anything else.
  void clear();

 private:
  bool on_terminal_;
  bool visible_ = false;
};

/// "[#####---------------] text", shorter than `columns`: a line that wraps cannot be redrawn.
std::string progress_line(double done, std::string_view text, std::size_t columns);

}  // namespace nagle
