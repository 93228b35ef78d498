// Runs a command as a child, so that its caller cannot tell that from running it alone.
#pragma once

#include "launch/witness.hpp"
#include "support/process.hpp"

namespace nagle {

/// From its start this process blocks every signal and hands on those that were meant for the command. It stops when
/// the command stops. It adopts no orphans, since a worker may wait for its parent to become pid 1.
class Job {
 public:
  /// `unneeded` are descriptors that the command inherits. This process lets go of them, so that whoever is at their
  /// other end sees the command close them. Throws CannotExecute.
  Job(Command command, const std::vector<int>& unneeded);

  /// Nothing if the command still runs after `timeout`.
  std::optional<Exit> wait_for(Seconds timeout);

  /// After the command's end, lets signals end this process again. Those that have come so far were the command's.
  static void unblock_signals();

 private:
  [[nodiscard]] bool has_left_the_group() const;
  bool pass_terminal() const;
  void hand_on(const siginfo_t& info);
  void stop_like_command(int signal) const;
  std::optional<Exit> reap();

  Child child_;
  std::optional<Witness> witness_;
};

}  // namespace nagle
