#include "monitor/borrow.hpp"

#include <sys/stat.h>

#include "sys/kernel.hpp"

namespace nagle {
namespace {

int yama_scope() { return static_cast<int>(number_in(read_proc("/proc/sys/kernel/yama/ptrace_scope"))); }

bool is_filtered() {
  const Descriptor self(static_cast<int>(std::max(kernel::call(SYS_pidfd_open, getpid(), 0), -1L)));
  return !self || kernel::call(SYS_pidfd_getfd, self.get(), -1, 0) == -EPERM;
}

}  // namespace

Unreachable::Unreachable(const Process& process, int error)
    : Failure(fmt::format("cannot reach the sockets of {} (pid {}), so nothing was changed: {}", process.name,
                          process.pid,
                          explain_refusal({error, geteuid() == 0, process.user != getuid(), yama_scope(),
                                           error == EPERM && is_filtered()}))),
      concerns_all(error == ENOSYS || (error == EPERM && is_filtered())) {}

Descriptor borrow_socket(const Process& process, const OpenSocket& socket) {
  const auto descriptor_from = [&process](long result) {
    if (result < 0 && result != -ESRCH && result != -EBADF) throw Unreachable(process, static_cast<int>(-result));
    return Descriptor(static_cast<int>(std::max(result, -1L)));
  };
  const Descriptor handle = descriptor_from(kernel::call(SYS_pidfd_open, process.pid, 0));
  Descriptor copy = descriptor_from(kernel::call(SYS_pidfd_getfd, handle.get(), socket.fd, 0));
  struct stat status {};
  const bool same = fstat(copy.get(), &status) == 0 && S_ISSOCK(status.st_mode) && status.st_ino == socket.inode;
  return same ? std::move(copy) : Descriptor();
}

Descriptor borrow_socket(Registry& registry, Connection& connection) {
  return registry.locate(connection) && connection.owner ? borrow_socket(*connection.owner, connection.descriptor)
                                                         : Descriptor();
}

// The kernel checks the permission before the descriptor.
void check_reach(const Process& process) { borrow_socket(process, {-1, 0}); }

std::string explain_refusal(const Refusal& refusal) {
  constexpr std::string_view kRestart = "start the program again as `nagle CMD`";
  if (refusal.error == ENOSYS) return fmt::format("this needs pidfd_getfd, from Linux 5.6; {}", kRestart);
  if (refusal.error != EPERM && refusal.error != EACCES) return std::strerror(refusal.error);
  if (refusal.filtered) {
    return "a seccomp filter refuses pidfd_getfd, as Docker's does; start the container with --cap-add SYS_PTRACE";
  }
  if (refusal.ptrace_scope >= 3) {
    return fmt::format("Yama forbids it until the next boot (kernel.yama.ptrace_scope is 3); {}", kRestart);
  }
  if (refusal.root) {
    return fmt::format("root lacks CAP_SYS_PTRACE here, as in many containers; attach from the host, or {}", kRestart);
  }
  if (refusal.other_user) return "it belongs to another user; run this command with sudo";
  if (refusal.ptrace_scope > 0) {
    return fmt::format(
        "Yama forbids it (kernel.yama.ptrace_scope is {}); run this command with sudo, or allow it with: "
        "sudo sysctl kernel.yama.ptrace_scope=0",
        refusal.ptrace_scope);
  }
  return "it is protected from its own user, as setuid programs and agents are; run this command with sudo, or give "
         "the pid of the process that holds the connection";
}

}  // namespace nagle
