// The server or tunnel of `measure --serve`.
#pragma once

#include <chrono>

#include "support/descriptor.hpp"
#include "support/process.hpp"

namespace nagle::measure {

/// Signals each process below `root`, whatever group it is in.
void signal_descendants(pid_t root, int signal);

/// Runs a script below a keeper process, which adopts whatever the script leaves in the background or turns into a
/// daemon. The keeper ends them all when this object goes, or when this process dies in any way.
class Server {
 public:
  /// It forks without exec, so the process must have one thread.
  explicit Server(Command command);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  /// Returns once it listens on a TCP port and has come to rest. Throws Failure or Interrupted.
  void await_listening();

  /// Lets it finish what it is doing, ends it, and gives the CPU time that it used since it listened.
  /// Throws Failure if it had failed by itself.
  std::chrono::duration<double> stop();

 private:
  Exit dismiss_keeper();
  [[noreturn]] void fail(const std::string& what) const;

  Descriptor output_ = memory_file();
  Descriptor lifeline_;  ///< the keeper sees it close
  Descriptor verdict_;   ///< the keeper's last word: an Exit
  pid_t keeper_ = -1;
  std::chrono::duration<double> startup_cpu_{};
};

}  // namespace nagle::measure
