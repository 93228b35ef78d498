#include "lab/sweeper.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "support/failure.hpp"
#include "sys/text.hpp"

namespace nagle::lab {
namespace {

using namespace std::chrono_literals;

constexpr auto kGrace = 2s;
/// A process that is stuck in the kernel must not keep the user's shell waiting for ever.
constexpr auto kPatience = 10s;

/// Calls `action` with the id and the /proc directory of each process on either host. Returns whether there was one.
template <class Action>
bool for_each_resident(const NetworkNamespace& near, const NetworkNamespace& far, Action action) {
  DIR* processes = opendir("/proc");
  if (processes == nullptr) return false;
  bool found = false;
  while (const dirent* entry = readdir(processes)) {
    if (!is_digit(entry->d_name[0])) continue;
    const Descriptor process(openat(dirfd(processes), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!near.contains(process) && !far.contains(process)) continue;
    action(std::atoi(entry->d_name), process);
    found = true;
  }
  closedir(processes);
  return found;
}

/// Through the directory, which cannot come to mean another process as a number can. That needs Linux 5.1.
void send_signal(pid_t pid, const Descriptor& process, int signal) {
  if (syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0) < 0 && errno == ENOSYS) kill(pid, signal);
}

void sweep(const NetworkNamespace& near, const NetworkNamespace& far) {
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [start] { return std::chrono::steady_clock::now() - start; };
  // Only those that are there now are asked to end: later ones may be the `rm` of someone's clean-up.
  bool remaining = for_each_resident(near, far, [](pid_t pid, const Descriptor& process) {
    send_signal(pid, process, SIGTERM);
    send_signal(pid, process, SIGCONT);
  });
  while (remaining && elapsed() < kPatience) {
    std::this_thread::sleep_for(5ms);
    remaining = for_each_resident(near, far, [&](pid_t pid, const Descriptor& process) {
      if (elapsed() > kGrace) send_signal(pid, process, SIGKILL);
    });
  }
}

}  // namespace

Sweeper::Sweeper(const NetworkNamespace& near, const NetworkNamespace& far) : pid_(checked(fork(), "start a process")) {
  if (pid_ != 0) return;
  setsid();
  prctl(PR_SET_NAME, "lab-sweeper");
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  lifeline_.writer.close();
  for (char byte = 0; read(lifeline_.reader.get(), &byte, 1) != 0;) {
  }
  sweep(near, far);
  _exit(0);
}

void Sweeper::adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1UL); }

Sweeper::~Sweeper() {
  adopt_orphans();
  lifeline_.writer.close();
  waitpid(pid_, nullptr, 0);
  while (waitpid(-1, nullptr, WNOHANG) > 0) {
  }
}

}  // namespace nagle::lab
