#include "support/reaper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

#include "support/failure.hpp"
#include "support/lists.hpp"
#include "support/procfs.hpp"

namespace nagle {
namespace {

constexpr auto kKillAfter = 2s;
/// A process that is stuck in the kernel, or that has become another user's, must not block the caller for ever.
constexpr auto kGiveUpAfter = 5s;

using Listing = std::function<std::vector<Process>()>;

/// Signals each listed process that `filter`, if there is one, selects. Returns whether there was one.
bool signal_all(const Listing& list, const Reaper::Filter& filter, std::initializer_list<int> signals) {
  bool found = false;
  for (const Process& process : list()) {
    const Descriptor directory(open(fmt::format("/proc/{}", process.pid).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (process.pid == getpid() || (filter && !filter(directory))) continue;
    found = true;
    // The directory, unlike the number, cannot come to mean another process. Using it needs Linux 5.1.
    for (const int signal : signals) {
      const bool failed = syscall(SYS_pidfd_send_signal, directory.get(), signal, nullptr, 0) < 0;
      if (failed && (errno == ENOSYS || errno == EPERM)) kill(process.pid, signal);
    }
  }
  return found;
}

/// Reaps the children that have ended, and notes the status of `command`. Returns whether any child is left.
bool reap_children(pid_t command, Exit& exit) {
  for (int status = 0;;) {
    const pid_t ended = waitpid(-1, &status, WNOHANG);
    if (ended <= 0) return ended == 0;
    if (ended == command) exit.wait_status = status;
  }
}

/// Ends the processes, and waits until they have gone. `reap` returns whether it is still waiting for a child.
void end_processes(const Listing& list, const Reaper::Filter& filter, const std::function<bool()>& reap) {
  // Only the processes that exist now get SIGTERM, since a later one may be the `rm` of someone's clean-up.
  const auto start = Clock::now();
  for (bool left = signal_all(list, filter, {SIGTERM, SIGCONT}); left && Clock::now() < start + kGiveUpAfter;) {
    std::this_thread::sleep_for(5ms);
    const bool has_children = reap();
    left = signal_all(list, filter, {Clock::now() > start + kKillAfter ? SIGKILL : 0}) || has_children;
  }
}

/// The reaper process's work.
Exit run_reaper(const Command* command, const Reaper::Filter& filter, int owner) {
  // The command must stay in the terminal's session. Without one, the reaper is safer outside it.
  if (command != nullptr || setsid() < 0) setpgid(0, 0);
  prctl(PR_SET_NAME, "nagle-reaper");
  prctl(PR_SET_CHILD_SUBREAPER, 1UL);
  static std::optional<Child> child;  // static, so that _exit skips its destructor, which might wait for ever
  if (command != nullptr) child.emplace(*command);
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  const Descriptor signals(signalfd(-1, &all, SFD_NONBLOCK));

  Exit exit;
  std::array<pollfd, 2> events{{{owner, POLLIN, 0}, {signals.get(), POLLIN, 0}}};
  for (signalfd_siginfo info{}; (!child || reap_children(child->pid(), exit)) && events[0].revents == 0;) {
    poll(events.data(), events.size(), -1);
    while (read(signals.get(), &info, sizeof info) > 0) {
    }
  }

  end_processes([&filter] { return filter ? all_processes() : process_tree(getpid()); }, filter,
                [&exit] { return reap_children(0, exit); });
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  exit.cpu = cpu_time(usage);
  return exit;
}

}  // namespace

Reaper::Reaper(const Command* command, const Filter& filter) : pid_(checked(fork(), "start a process")) {
  if (pid_ == 0) {
    owner_.writer.close();
    Exit exit{W_EXITCODE(127, 0)};
    try {
      exit = run_reaper(command, filter, owner_.reader.get());
    } catch (const std::exception& error) {
      dprintf(command != nullptr ? command->errors : STDERR_FILENO, "%s\n", error.what());
    }
    _exit(write(result_.writer.get(), &exit, sizeof exit) < 0 ? 1 : 0);
  }
  result_.writer.close();
}

bool Reaper::ends_within(std::chrono::milliseconds timeout) const {
  pollfd result{result_.reader.get(), POLLIN, 0};
  return poll(&result, 1, static_cast<int>(timeout.count())) > 0;
}

Exit Reaper::finish() {
  Exit exit;
  if (!owner_.writer) return exit;
  owner_.writer.close();
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  return read(result_.reader.get(), &exit, sizeof exit) == sizeof exit ? exit : Exit{W_EXITCODE(125, 0)};
}

Descendants::Descendants() : inherited_(children_of(getpid())) { prctl(PR_SET_CHILD_SUBREAPER, 1UL); }

void Descendants::reap_orphans(pid_t except) {
  for (;;) {
    siginfo_t ended{};
    if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0 || ended.si_pid == except)
      return;
    waitpid(ended.si_pid, nullptr, 0);
  }
}

void Descendants::end_all() const {
  const auto ours = [this] {
    std::vector<Process> processes;
    for (const pid_t child : children_of(getpid())) {
      if (!contains(inherited_, child)) std::ranges::move(process_tree(child), std::back_inserter(processes));
    }
    return processes;
  };
  end_processes(ours, nullptr, [] {
    reap_orphans(0);
    return false;
  });
}

}  // namespace nagle
