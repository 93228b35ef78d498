#include "inspect/watch.hpp"

#include <cstdlib>

namespace nagle {
namespace {

/// sock_diag does not say whether autotuning is on. But a buffer that it tunes is only ever too small at its ceiling.
bool is_autotuning_ceiling(std::uint32_t send_buffer) {
  static const std::string limits = read_proc("/proc/sys/net/ipv4/tcp_wmem").value_or("");
  return send_buffer == std::strtoul(limits.c_str() + (limits.rfind('\t') + 1), nullptr, 10);
}

}  // namespace

Owners socket_owners(const std::vector<Process>& processes) {
  Owners owners;
  for (const Process& process : processes) {
    for (const OpenSocket& socket : open_sockets(process.pid).value_or(std::vector<OpenSocket>{})) {
      owners[socket.inode] = process;
    }
  }
  return owners;
}

std::vector<Snapshot> snapshot_connections(const Owners& owners, std::optional<uid_t> user) {
  std::vector<TcpSocket> sockets = tcp_sockets();
  const auto now = std::chrono::steady_clock::now();
  std::unordered_map<pid_t, std::chrono::duration<double>> cpu;
  std::vector<Snapshot> snapshots;
  for (TcpSocket& socket : sockets) {
    if (socket.listening || socket.inode == 0) continue;
    if (const auto owner = owners.find(socket.inode); owner != owners.end()) {
      const pid_t pid = owner->second.pid;
      if (!cpu.contains(pid)) cpu[pid] = cpu_demand(pid);
      snapshots.push_back({std::move(socket), owner->second, cpu[pid], now});
    } else if (socket.user == user) {
      snapshots.push_back({std::move(socket), std::nullopt, {}, now});
    }
  }
  return snapshots;
}

Evidence evidence_between(const Snapshot& earlier, const Snapshot& later) {
  const std::chrono::duration<double> period = later.time - earlier.time;
  return {.info = later.socket.info,
          .earlier = earlier.socket.info,
          .period = period,
          .ssh = later.owner && is_ssh(later.owner->name),
          .cpu_share = (later.cpu - earlier.cpu) / period,
          .congestion = later.socket.congestion,
          .tos = later.socket.tos,
          .send_buffer_fixed = !is_autotuning_ceiling(later.socket.send_buffer),
          .send_buffer = later.socket.send_buffer};
}

}  // namespace nagle
