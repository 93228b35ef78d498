#include "monitor/networks.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/netlink.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "sys/kernel.hpp"

namespace nagle {
namespace {

Descriptor network_of(pid_t pid) {
  return Descriptor(open(fmt::format("/proc/{}/ns/net", pid).c_str(), O_RDONLY | O_CLOEXEC));
}

/// A socket sees the namespace that it was made in. An ordinary user must enter that one's user namespace first, from
/// which there is no way back. So a child does it, which shares this process's descriptors.
Descriptor socket_inside(const Descriptor& network, int domain, int type, int protocol) {
  // The process that was found there may be in another user namespace than the one that owns the network.
  const Descriptor users(ioctl(network.get(), NS_GET_USERNS));
  Descriptor place = null_device();
  const auto child = static_cast<pid_t>(kernel::call(SYS_clone, CLONE_FILES, nullptr, nullptr, nullptr, nullptr));
  if (child == 0) {
    const auto enter = [](const Descriptor& space) { return kernel::call(SYS_setns, space.get(), 0) == 0; };
    const bool is_inside = enter(network) || (enter(users) && enter(network));
    const long made = is_inside ? kernel::call(SYS_socket, domain, type | SOCK_CLOEXEC, protocol) : -1;
    const bool is_done = made >= 0 && kernel::call(SYS_dup3, made, place.get(), O_CLOEXEC) >= 0;
    kernel::call(SYS_close, made);
    kernel::call(SYS_exit, is_done ? 0 : 1);
  }
  int status = 1;
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL));
  return status == 0 ? std::move(place) : Descriptor();
}

}  // namespace

std::shared_ptr<SockDiag> Networks::of(pid_t pid) {
  if (shares_our_network(pid)) return own_;
  const Descriptor space = network_of(pid);
  struct stat status {};
  if (fstat(space.get(), &status) != 0) return own_;
  const auto [entry, is_new] = others_.try_emplace(status.st_ino);
  if (Descriptor netlink = is_new ? socket_inside(space, AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG) : Descriptor())
    entry->second = std::make_shared<SockDiag>(std::move(netlink));
  return entry->second;
}

void Networks::drop_unused() {
  if (Clock::now() < next_drop_) return;
  next_drop_ = Clock::now() + 2s;
  std::erase_if(others_, [](const auto& entry) { return entry.second.use_count() <= 1; });
}

std::optional<Listed> Listings::find(const Process& holder, std::uint64_t inode) {
  const auto [entry, is_new] = network_of_.try_emplace(holder.pid);
  if (is_new) entry->second = networks_.of(holder.pid);
  const std::shared_ptr<SockDiag>& network = entry->second;
  std::optional<Listed> listed = network ? find_in(network, inode) : std::nullopt;
  // A socket stays in the namespace where it was made, whoever has it now.
  if (!listed && network != networks_.own()) listed = find_in(networks_.own(), inode);
  if (!listed && !network) out_of_sight_.emplace(holder.pid, holder);
  return listed;
}

std::optional<Listed> Listings::find_in(const std::shared_ptr<SockDiag>& network, std::uint64_t inode) {
  for (const int family : {AF_INET, AF_INET6}) {
    const SocketsByInode& sockets = listing(*network, family);
    const auto found = sockets.find(inode);
    if (found == sockets.end()) continue;
    if (found->second.peer.port == 0) return Listed{{found->second, inode, 0, true, {}}, network};
    std::optional<TcpSocket> socket = network->find(found->second);
    if (!socket) return std::nullopt;
    socket->inode = inode;  // even if it has just been closed
    return Listed{*socket, network};
  }
  return std::nullopt;
}

std::vector<std::uint64_t> Listings::connections_of(uid_t user) {
  std::vector<std::uint64_t> inodes;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const auto& [inode, socket] : listing(*networks_.own(), family)) {
      if (socket.user == user && socket.peer.port != 0) inodes.push_back(inode);
    }
  }
  return inodes;
}

const SocketsByInode& Listings::listing(SockDiag& network, int family) {
  const auto [entry, is_new] = listed_.try_emplace({&network, family});
  if (is_new) {
    const Seconds start = own_cpu();
    entry->second = network.list_by_inode(family);
    cost_ += own_cpu() - start;
  }
  return entry->second;
}

Descriptor socket_beside(pid_t pid, int domain, int type) {
  if (shares_our_network(pid)) return Descriptor(socket(domain, type | SOCK_CLOEXEC, 0));
  return socket_inside(network_of(pid), domain, type, 0);
}

std::string explain_other_network(const Process& process) {
  return fmt::format(
      "cannot see the connections of {} (pid {}), so nothing was changed: it is in another network namespace, and "
      "entering that needs CAP_SYS_ADMIN; run nagle inside it, or with sudo",
      process.name, process.pid);
}

}  // namespace nagle
