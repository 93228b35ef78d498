#pragma once

#include <functional>
#include <vector>

#include "support/descriptor.hpp"
#include "support/process.hpp"

namespace nagle {

/// A process that ends a set of others when this object goes. It waits for a pipe to close and has a process group of
/// its own, so it also does its work when its owner, or the owner's whole group, is killed.
/// It forks without exec, so the caller must have one thread.
class Reaper {
 public:
  /// Says whether a process, given as an open directory /proc/PID, is in the set.
  using Filter = std::function<bool(const Descriptor&)>;

  /// Ends the processes that `filter` selects.
  explicit Reaper(const Filter& filter) : Reaper(nullptr, filter) {}
  /// Starts `command`, and ends it with all its descendants, even those that became daemons.
  explicit Reaper(const Command& command) : Reaper(&command, nullptr) {}
  ~Reaper() { finish(); }

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// Whether the command and its descendants have all ended by themselves, or do so within `timeout`.
  [[nodiscard]] bool ends_within(std::chrono::milliseconds timeout) const;
  /// Ends the processes, and waits until they have gone. Returns the CPU time of the command with its descendants, and
  /// the command's status if it had ended by itself.
  Exit finish();

 private:
  Reaper(const Command* command, const Filter& filter);

  Pipe owner_;   ///< the reaper sees it close
  Pipe result_;  ///< carries an Exit back
  pid_t pid_;
};

/// Keeps this process the ancestor of all that it starts from now on, even of those whose parents end.
class Descendants {
 public:
  Descendants();

  /// Reaps the children that have ended, as init would have, except the one that its owner waits for.
  static void reap_orphans(pid_t except);
  /// SIGTERM to them all, and SIGKILL to those that remain two seconds later.
  void end_all() const;

 private:
  std::vector<pid_t> inherited_;  ///< children from before the exec, such as a shell's `>(tee log)`
};

}  // namespace nagle
