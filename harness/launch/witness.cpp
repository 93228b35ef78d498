#include "launch/witness.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>

#include "support/procfs.hpp"

namespace nagle {
namespace {

/// In place of a signal's number, these tell the witness that its parent is about to stop, and that it runs again.
constexpr char kStopping = 0;
constexpr auto kRunning = static_cast<char>(0xff);

bool is_readable(int fd, std::chrono::milliseconds timeout) {
  pollfd entry{fd, POLLIN, 0};
  return poll(&entry, 1, static_cast<int>(timeout.count())) > 0;
}

/// A signal that the parent does not ask about was sent to the witness alone, and must not answer for a later one.
void await_question() {
  sigset_t stale;
  sigemptyset(&stale);
  while (!is_readable(STDIN_FILENO, 500ms)) {
    for (const timespec no_wait{}; sigtimedwait(&stale, nullptr, &no_wait) > 0;) {
    }
    sigpending(&stale);
  }
}

/// pidof, pkill and killall find processes by name, arguments or executable. A signal for every nagle must not look
/// like one for the group, so the witness changes all three: it runs this program through the dynamic loader.
void execute_under_another_name(pid_t command) {
  const std::string program = "/proc/" + std::to_string(getppid()) + "/exe";
  const std::string argument = std::to_string(command);
  if (Dl_info loader{}; dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader) != 0) {
    execl(loader.dli_fname, Witness::kName, "--argv0", Witness::kName, program.c_str(), argument.c_str(), nullptr);
  }
  execl(program.c_str(), Witness::kName, argument.c_str(), nullptr);
}

}  // namespace

sigset_t set_of(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

/// Answers, for each signal's number that it reads, whether it has received that signal.
void Witness::run(pid_t command) {
  prctl(PR_SET_NAME, kName);
  for (char signal = 0; await_question(), read(STDIN_FILENO, &signal, 1) == 1;) {
    if (signal == kRunning) continue;
    if (signal == kStopping) {
      // Whoever stopped the command by its pid will continue it by its pid, which the stopped parent cannot notice.
      // Without /proc this process cannot either.
      while ((!has_own_proc() || is_stopped(command)) && !is_readable(STDIN_FILENO, 100ms)) {
      }
      while (!is_readable(STDIN_FILENO, 20ms)) kill(getppid(), SIGCONT);
      continue;
    }
    const sigset_t wanted = set_of(signal);
    const timespec patience{0, 5'000'000};  // systemd signals the processes of a unit one by one
    const char answer = sigtimedwait(&wanted, nullptr, &patience) == signal ? 1 : 0;
    send(STDIN_FILENO, &answer, 1, MSG_NOSIGNAL);
  }
  _exit(0);
}

Witness::Witness(pid_t command) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  line_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  pid_ = fork();
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  keep_only_as_stdin(theirs.get());
  if (has_own_proc()) execute_under_another_name(command);
  run(command);
}

bool Witness::has_received(int signal) const {
  const int line = line_.get();
  auto byte = static_cast<char>(signal);
  for (char late = 0; recv(line, &late, 1, MSG_DONTWAIT) == 1;) {
  }
  if (send(line, &byte, 1, MSG_NOSIGNAL) != 1) return false;
  // After SIGSTOP to the group, this process alone may have been continued.
  bool woken = false;
  for (int tries = 0; tries < 100 && !is_readable(line, 10ms); ++tries) {
    if (pid_ > 0 && is_stopped(pid_)) woken = kill(pid_, SIGCONT) == 0;
  }
  return recv(line, &byte, 1, MSG_DONTWAIT) == 1 && byte != 0 && !(woken && signal == SIGCONT);
}

void Witness::announce_stop() const { send(line_.get(), &kStopping, 1, MSG_NOSIGNAL); }
void Witness::announce_running() const { send(line_.get(), &kRunning, 1, MSG_NOSIGNAL); }

void Witness::end() {
  if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
  was_reaped();
}

}  // namespace nagle
