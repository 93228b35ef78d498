// Starting, waiting for and ending child processes.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/environment.hpp"
#include "support/time.hpp"

namespace nagle {

struct Command {
  std::vector<std::string> arguments;
  EnvironmentChanges environment{};
  /// Descriptors that become the child's streams; -1 inherits ours.
  int input = -1;
  int output = -1;
  int errors = -1;
  /// In a process group of its own, signals reach all its descendants, but it cannot read the terminal.
  bool own_group = false;
  /// The signals that it starts with blocked; with nothing, ours.
  std::optional<sigset_t> blocked{};

  static Command shell(const std::string& script) { return {{"/bin/sh", "-c", script}}; }
};

/// User and system time together.
Seconds cpu_time(const rusage& usage);

struct Exit {
  int wait_status = 0;
  Seconds cpu{};  ///< user and system, with the descendants that it waited for

  /// As a shell gives it: 128 plus the number for a signal.
  [[nodiscard]] int status() const;
  [[nodiscard]] bool succeeded() const { return wait_status == 0; }
  /// "exit status 3" or "signal 9 (Killed)"
  [[nodiscard]] std::string describe() const;
};

/// Owns a child: one that still runs when its owner goes is stopped and reaped.
class Child {
 public:
  /// Throws CannotExecute.
  explicit Child(const Command& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }

  /// Throws Interrupted, after catch_interrupts().
  Exit wait();
  /// Nothing if it still runs after `timeout`. Throws Interrupted, after catch_interrupts().
  std::optional<Exit> wait_for(Seconds timeout);
  /// Waits with the signals that are sent to this process handed on to the child, as a wrapper should.
  Exit wait_forwarding_signals();
  /// SIGTERM to it and its descendants, then SIGKILL if it has not ended after `grace`.
  Exit stop(Seconds grace = 2s);
  /// To the whole group, if it has its own.
  void send(int signal) const;

 private:
  bool reap(int flags);
  bool ends_within(Seconds timeout, bool interruptible);

  pid_t pid_ = -1;
  bool own_group_;
  std::optional<Exit> exit_;
};

struct Captured {
  Exit exit;
  std::string output;
  std::string errors;
  bool timed_out = false;
  Seconds elapsed{};
};

/// Runs a command to its end, or until `timeout`, and keeps its output and the end of its errors.
/// Its input is /dev/null unless it has one, and an output of its own is not kept.
Captured capture(Command command, Seconds timeout = Seconds::max());
/// The same, where `wait` does the waiting. It is called until it returns that the command has ended, and should take
/// only a moment each time.
Captured capture(Command command, const std::function<bool(Child&)>& wait, Seconds timeout = Seconds::max());

/// Replaces this process. Throws CannotExecute.
[[noreturn]] void execute(const Command& command);

/// Ends this process the way that the child ended, by its signal if need be.
[[noreturn]] void exit_like(const Exit& exit);

/// From now on SIGINT, SIGTERM and SIGHUP make waits throw Interrupted, so that destructors run.
void catch_interrupts();
/// For loops that wait in other ways. Their system calls fail with EINTR when the signal comes.
void throw_if_interrupted();

}  // namespace nagle
