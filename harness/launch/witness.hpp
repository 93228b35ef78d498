// A second process in the job's group. A signal that reaches it too was sent to the group, so the command has it.
#pragma once

#include <sys/types.h>

#include <csignal>

#include "support/descriptor.hpp"

namespace nagle {

sigset_t set_of(int signal);

/// Start it with every signal blocked. If it cannot start, no signal counts as sent to the group.
class Witness {
 public:
  /// main() calls run() when it is called by this name.
  static constexpr const char* kName = "signal-witness";
  [[noreturn]] static void run(pid_t command);

  explicit Witness(pid_t command);

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool has_received(int signal) const;

  /// Between these two, the witness continues this process once the command runs again.
  void announce_stop() const;
  void announce_running() const;

  void end();
  void was_reaped() { pid_ = -1; }

 private:
  pid_t pid_ = -1;
  Descriptor line_;
};

}  // namespace nagle
