#include "launch/job.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>

#include "support/procfs.hpp"

namespace nagle {
namespace {

/// In place of a signal's number, these tell the witness that this process is about to stop, and that it runs again.
constexpr char kStopping = 0;
constexpr auto kRunning = static_cast<char>(0xff);

sigset_t all_signals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

bool is_readable(int fd, std::chrono::milliseconds timeout) {
  pollfd entry{fd, POLLIN, 0};
  return poll(&entry, 1, static_cast<int>(timeout.count())) > 0;
}

/// Signals are blocked before the fork, so that none can end this process and leave the command behind.
Command with_signals_held(Command command) {
  const sigset_t all = all_signals();
  sigprocmask(SIG_SETMASK, &all, &command.blocked.emplace());
  prctl(PR_SET_CHILD_SUBREAPER, 1UL);
  return command;
}

/// Answers, for each signal's number that it reads, whether it has received that signal.
[[noreturn]] void run_witness(int line, pid_t parent, pid_t command) {
  prctl(PR_SET_NAME, "signal-witness");  // `pkill nagle` must not look like a signal to the group
  for (char signal = 0; read(line, &signal, 1) == 1;) {
    if (signal == kRunning) continue;
    if (signal == kStopping) {
      // Whoever stopped the command by its pid will continue it by its pid, which the stopped parent cannot notice.
      while (is_stopped(command) && !is_readable(line, 100ms)) {
      }
      while (!is_readable(line, 20ms)) kill(parent, SIGCONT);
      continue;
    }
    const sigset_t wanted = only(signal);
    const timespec patience{0, 5'000'000};  // systemd signals the processes of a unit one by one
    const char answer = sigtimedwait(&wanted, nullptr, &patience) == signal ? 1 : 0;
    send(line, &answer, 1, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

Job::Job(Command command, const std::vector<int>& unneeded) : child_(with_signals_held(std::move(command))) {
  // The standard numbers stay taken, so that no later descriptor is mistaken for a stream.
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int fd : unneeded) {
    if (fd != nothing && (fd > STDERR_FILENO || dup2(nothing, fd) < 0)) close(fd);
  }
  start_witness();
}

void Job::start_witness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  witness_line_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  const pid_t parent = getpid();
  witness_ = fork();
  if (witness_ != 0) return;
  for (const int fd : numbered_entries("/proc/self/fd")) {
    if (fd != theirs.get()) close(fd);
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  run_witness(theirs.get(), parent, child_.pid());
}

void Job::end_witness() {
  if (witness_ > 0 && kill(witness_, SIGKILL) == 0) waitpid(witness_, nullptr, 0);
  witness_ = -1;
}

bool Job::went_to_group(int signal) const {
  const int line = witness_line_.get();
  auto byte = static_cast<char>(signal);
  for (char late = 0; recv(line, &late, 1, MSG_DONTWAIT) == 1;) {
  }
  if (send(line, &byte, 1, MSG_NOSIGNAL) != 1) return false;
  // After SIGSTOP to the group, this process alone may have been continued.
  bool woken = false;
  for (int tries = 0; tries < 100 && !is_readable(line, 10ms); ++tries) {
    if (witness_ > 0 && is_stopped(witness_)) woken = kill(witness_, SIGCONT) == 0;
  }
  return recv(line, &byte, 1, MSG_DONTWAIT) == 1 && byte != 0 && !(woken && signal == SIGCONT);
}

void Job::hand_on(const siginfo_t& info) {
  const int signal = info.si_signo;
  const bool from_a_process = info.si_code == SI_USER || info.si_code == SI_QUEUE;
  if (from_a_process && (info.si_pid == getpid() || info.si_pid == witness_)) return;  // such as our own SIGPIPE
  const pid_t group = getpgid(child_.pid());
  if (went_to_group(signal)) {
    // A command that has made a group of its own would, alone, have been the leader of this one.
    if (group == child_.pid() && getpgrp() == getpid()) kill(-group, signal);
    if (signal != SIGCONT || !is_stopped(child_.pid())) return;
  }
  if (info.si_code == SI_QUEUE) {
    sigqueue(child_.pid(), signal, info.si_value);
  } else {
    child_.send(signal);
  }
}

/// Returns once this process has been continued.
void Job::stop_like_command(int signal) const {
  send(witness_line_.get(), &kStopping, 1, MSG_NOSIGNAL);
  const sigset_t stop = only(signal);
  const auto before = std::signal(signal, SIG_DFL);
  std::raise(signal);
  sigprocmask(SIG_UNBLOCK, &stop, nullptr);
  sigprocmask(SIG_BLOCK, &stop, nullptr);
  if (before != SIG_ERR) std::signal(signal, before);
  send(witness_line_.get(), &kRunning, 1, MSG_NOSIGNAL);
}

std::optional<Exit> Job::reap() {
  for (;;) {
    siginfo_t info{};
    if (waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return std::nullopt;
    const bool stopped = info.si_code == CLD_STOPPED || info.si_code == CLD_TRAPPED;
    if (info.si_pid == child_.pid() && !stopped) {
      end_witness();
      return child_.wait();
    }
    siginfo_t taken{};
    waitid(P_PID, static_cast<id_t>(info.si_pid), &taken, (stopped ? WSTOPPED : WEXITED) | WNOHANG);
    if (info.si_pid == witness_ && !stopped) witness_ = -1;
    if (taken.si_pid != child_.pid()) continue;
    // If this process was stopped too and has been continued since, stopping again would discard that signal.
    const sigset_t resume = only(SIGCONT);
    if (const timespec no_wait{}; sigtimedwait(&resume, &taken, &no_wait) == SIGCONT) hand_on(taken);
    if (is_stopped(child_.pid())) stop_like_command(info.si_status);
  }
}

std::optional<Exit> Job::wait_for(Seconds timeout) {
  const sigset_t all = all_signals();
  const auto deadline = Clock::now() + timeout;
  for (Seconds left = timeout; left > Seconds::zero(); left = deadline - Clock::now()) {
    const auto nanoseconds = std::chrono::duration_cast<std::chrono::nanoseconds>(left).count();
    const timespec span{static_cast<time_t>(nanoseconds / 1'000'000'000),
                        static_cast<long>(nanoseconds % 1'000'000'000)};
    siginfo_t info{};
    const int signal = sigtimedwait(&all, &info, &span);
    if (signal == SIGCHLD) {
      if (const std::optional<Exit> exit = reap()) return exit;
    } else if (signal > 0) {
      hand_on(info);
    }
  }
  return std::nullopt;
}

}  // namespace nagle
