// The server or tunnel of `measure --serve`.
#pragma once

#include "support/output_tail.hpp"
#include "support/reaper.hpp"

namespace nagle::measure {

/// Runs a script under a Reaper, so that nothing of it outlives this object.
class Server {
 public:
  /// Returns once the server listens on a TCP port and is idle. Throws Failure or Interrupted.
  explicit Server(Command command);

  /// Of the process that the script descends from.
  [[nodiscard]] pid_t pid() const { return reaper_.pid(); }

  /// Frees all but the end of what it has printed.
  void trim_output() const { output_.trim(); }

  /// Lets it finish what it is doing, ends it, and gives the CPU time that it used since it listened.
  /// Throws Failure if it had failed by itself.
  Seconds stop();

 private:
  [[noreturn]] void fail(const std::string& what) const;

  OutputTail output_;
  Reaper reaper_;
  Seconds startup_cpu_{};
};

}  // namespace nagle::measure
