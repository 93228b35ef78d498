#pragma once

#include "lab/namespace.hpp"

namespace nagle::lab {

/// Ends every process on the lab's two hosts when its owner goes. It is a process in a session of its own that waits
/// for a pipe to close, so that it also does its work when the owner, or the owner's whole group, is killed.
class Sweeper {
 public:
  /// The caller must have one thread, and be on neither host.
  Sweeper(const NetworkNamespace& near, const NetworkNamespace& far);
  Sweeper(const Sweeper&) = delete;
  Sweeper& operator=(const Sweeper&) = delete;
  /// Returns when they are gone.
  ~Sweeper();

  /// From now on orphans are reaped by the destructor, rather than by init, which in a container may never do it.
  static void adopt_orphans();

 private:
  Pipe lifeline_;
  pid_t pid_;
};

}  // namespace nagle::lab
