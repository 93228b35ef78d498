#include "launch/job.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>

#include "support/procfs.hpp"

namespace nagle {
namespace {

sigset_t all_signals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

/// Signals are blocked before the fork, so that none can end this process and leave the command behind.
Command with_signals_held(Command command) {
  const sigset_t all = all_signals();
  sigprocmask(SIG_SETMASK, &all, &command.blocked.emplace());
  return command;
}

/// Makes `to` the terminal's foreground group if `from` is that now, and `is_needed`.
bool move_foreground(pid_t from, pid_t to, const std::function<bool()>& is_needed = nullptr) {
  const Descriptor terminal(open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK));
  return tcgetpgrp(terminal.get()) == from && (!is_needed || is_needed()) && tcsetpgrp(terminal.get(), to) == 0;
}

}  // namespace

Job::Job(Command command, const std::vector<int>& unneeded) : child_(with_signals_held(std::move(command))) {
  // The standard numbers stay taken, so that no later descriptor is mistaken for a stream.
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int fd : unneeded) {
    if (fd != nothing && (fd > STDERR_FILENO || dup2(nothing, fd) < 0)) close(fd);
  }
  witness_.emplace(child_.pid());
}

/// A command that has made a group of its own, as timeout does, would have been the leader of this one if run alone.
bool Job::has_left_the_group() const { return getpgrp() == getpid() && getpgid(child_.pid()) == child_.pid(); }

/// The rest of a pipeline then loses the terminal, so this waits until one of the command's processes has stopped.
bool Job::pass_terminal() const {
  const auto wants_it = [this] { return std::ranges::any_of(process_tree(child_.pid()), is_stopped, &Process::pid); };
  return has_left_the_group() && move_foreground(getpid(), child_.pid(), wants_it) && kill(-child_.pid(), SIGCONT) == 0;
}

void Job::hand_on(const siginfo_t& info) {
  const int signal = info.si_signo;
  const bool from_a_process = info.si_code == SI_USER || info.si_code == SI_QUEUE;
  if (from_a_process && (info.si_pid == getpid() || info.si_pid == witness_->pid())) return;  // such as SIGPIPE
  if (witness_->has_received(signal)) {
    if (has_left_the_group()) kill(-child_.pid(), signal);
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
  witness_->announce_stop();
  const sigset_t stop = set_of(signal);
  const auto before = std::signal(signal, SIG_DFL);
  std::raise(signal);
  sigprocmask(SIG_UNBLOCK, &stop, nullptr);
  sigprocmask(SIG_BLOCK, &stop, nullptr);
  if (before != SIG_ERR) std::signal(signal, before);
  witness_->announce_running();
}

std::optional<Exit> Job::reap() {
  for (;;) {
    siginfo_t info{};
    if (waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return std::nullopt;
    const bool stopped = info.si_code == CLD_STOPPED || info.si_code == CLD_TRAPPED;
    if (info.si_pid == child_.pid() && !stopped) {
      witness_->end();
      if (has_left_the_group()) move_foreground(child_.pid(), getpid());
      return child_.wait();
    }
    siginfo_t taken{};
    waitid(P_PID, static_cast<id_t>(info.si_pid), &taken, (stopped ? WSTOPPED : WEXITED) | WNOHANG);
    if (info.si_pid == witness_->pid() && !stopped) witness_->was_reaped();
    if (taken.si_pid != child_.pid()) continue;
    // If this process was stopped too and has been continued since, stopping again would discard that signal.
    const sigset_t resume = set_of(SIGCONT);
    const timespec no_wait{};
    const bool was_continued = sigtimedwait(&resume, &taken, &no_wait) == SIGCONT;
    if (was_continued) hand_on(taken);
    if ((info.si_status == SIGTTIN || info.si_status == SIGTTOU) && pass_terminal()) continue;
    if (has_own_proc() ? is_stopped(child_.pid()) : !was_continued) stop_like_command(info.si_status);
  }
}

std::optional<Exit> Job::wait_for(Seconds timeout) {
  const sigset_t all = all_signals();
  const auto deadline = Clock::now() + timeout;
  bool quiet = true;
  for (Seconds left = timeout; left > Seconds::zero(); left = deadline - Clock::now()) {
    const auto nanoseconds = std::chrono::duration_cast<std::chrono::nanoseconds>(left).count();
    const timespec span{static_cast<time_t>(nanoseconds / 1'000'000'000),
                        static_cast<long>(nanoseconds % 1'000'000'000)};
    siginfo_t info{};
    const int signal = sigtimedwait(&all, &info, &span);
    quiet = quiet && signal < 0;
    if (signal == SIGCHLD) {
      if (const std::optional<Exit> exit = reap()) return exit;
    } else if (signal > 0) {
      hand_on(info);
    }
  }
  if (quiet) pass_terminal();  // not just after a stop that was handed on
  return std::nullopt;
}

void Job::unblock_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    const sigset_t set = set_of(signal);
    const timespec no_wait{};
    sigtimedwait(&set, nullptr, &no_wait);
    sigprocmask(SIG_UNBLOCK, &set, nullptr);
  }
}

}  // namespace nagle
