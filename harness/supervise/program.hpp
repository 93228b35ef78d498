// Which program a process runs, and who drives its connections.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "support/environment.hpp"
#include "support/time.hpp"

namespace nagle {

/// Names this process as the supervisor of a command, so that one further up leaves the command's connections alone.
void announce_supervisor(EnvironmentChanges& environment);
/// The supervisor that the process was started under, if that still runs; else 0.
pid_t supervisor_named_by(pid_t pid);

struct Program {
  std::string name;         ///< as in Subject
  std::string invoked_as;   ///< as in Subject; empty while the process is starting or ending
  bool has_driver = false;  ///< the library, or a nearer supervisor
  bool has_nearer_supervisor = false;
  bool was_told_of_shares = false;  ///< it was started with the variable that names the supervisor's page
};

/// Keeps its answers for a short time, since a process may execute another program, or still be loading its libraries.
class Programs {
 public:
  const Program& of(pid_t pid);

 private:
  std::map<pid_t, Program> known_;
  Clock::time_point expiry_{};
};

}  // namespace nagle
