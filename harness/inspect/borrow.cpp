#include "inspect/borrow.hpp"

#include <sys/resource.h>

#include <unordered_set>

#include "support/failure.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

[[noreturn]] void refuse(const Process& process, int error) {
  const std::string scope = read_proc("/proc/sys/kernel/yama/ptrace_scope").value_or("0");
  const Refusal refusal{error, geteuid() == 0, process.user != getuid(), scope[0] - '0'};
  throw Failure(fmt::format("cannot reach the sockets of {} (pid {}), so nothing was changed: {}", process.name,
                            process.pid, explain_refusal(refusal)));
}

/// Empty if the process or its descriptor has gone meanwhile.
Descriptor descriptor_from(long result, const Process& process) {
  if (result < 0 && result != -ESRCH && result != -EBADF) refuse(process, static_cast<int>(-result));
  return Descriptor(static_cast<int>(std::max(result, -1L)));
}

std::optional<Endpoint> endpoint_of(const Descriptor& socket, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t length = sizeof address;
  if (query(socket.get(), reinterpret_cast<sockaddr*>(&address), &length) != 0) return std::nullopt;
  return Endpoint::from(reinterpret_cast<const sockaddr*>(&address), length);
}

bool is_tcp(const Descriptor& socket) {
  const int protocol = kernel::get_option(socket.get(), SOL_SOCKET, SO_PROTOCOL).value_or(0);
  return kernel::get_option(socket.get(), SOL_SOCKET, SO_TYPE) == SOCK_STREAM &&
         (protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP);
}

/// A server can hold more connections than the usual soft limit of 1,024.
void allow_many_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

tcp_info BorrowedConnection::info() const {
  return kernel::get_option<tcp_info>(socket.get(), IPPROTO_TCP, TCP_INFO).value_or(tcp_info{});
}

std::vector<BorrowedConnection> borrow_connections(const std::vector<Process>& processes) {
  allow_many_descriptors();
  std::vector<BorrowedConnection> connections;
  std::unordered_set<std::uint64_t> seen;
  for (const Process& process : processes) {
    if (process.pid == getpid()) continue;
    const auto sockets = open_sockets(process.pid);
    if (!sockets) refuse(process, EPERM);
    if (sockets->empty()) continue;
    const Descriptor handle = descriptor_from(kernel::call(SYS_pidfd_open, process.pid, 0), process);
    for (const OpenSocket& open : *sockets) {
      if (seen.contains(open.inode)) continue;
      Descriptor socket = descriptor_from(kernel::call(SYS_pidfd_getfd, handle.get(), open.fd, 0), process);
      if (!socket) continue;
      seen.insert(open.inode);
      const auto local = endpoint_of(socket, getsockname);
      const auto peer = endpoint_of(socket, getpeername);
      if (local && peer && is_tcp(socket)) connections.push_back({process, std::move(socket), *local, *peer});
    }
  }
  return connections;
}

std::string explain_refusal(const Refusal& refusal) {
  constexpr std::string_view kRestart = "start the program again under `nagle run`";
  if (refusal.error == ENOSYS) return fmt::format("this needs pidfd_getfd, from Linux 5.6; {}", kRestart);
  if (refusal.error != EPERM && refusal.error != EACCES) return std::strerror(refusal.error);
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
