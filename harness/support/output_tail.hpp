#pragma once

#include <string>

#include "support/descriptor.hpp"

namespace nagle {

/// Takes a child's output and keeps its last megabyte. It is a file in memory, so the child never waits for a reader.
class OutputTail {
 public:
  [[nodiscard]] int descriptor() const { return file_.get(); }

  /// Frees all but the end. Call it often while the child runs.
  void trim() const;
  [[nodiscard]] std::string text() const;

 private:
  Descriptor file_ = memory_file();
};

}  // namespace nagle
