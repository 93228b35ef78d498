#include "monitor/delegates.hpp"

#include "monitor/unix_sockets.hpp"
#include "support/failure.hpp"

namespace nagle {
namespace {

constexpr std::size_t kMostServers = 64;

std::set<std::uint64_t> sockets_of(pid_t pid) {
  std::set<std::uint64_t> inodes;
  for (const OpenSocket& socket : open_sockets(pid).value_or(std::vector<OpenSocket>{})) inodes.insert(socket.inode);
  return inodes;
}

/// The process itself if it is older than this one, or else the daemon that forked it. Any other may be the command's
/// own, and is then supervised.
std::optional<Process> daemon_behind(Process process) {
  if (parent_of(process.pid) == getpid()) return std::nullopt;
  if (start_time(process.pid) <= start_time(getpid())) return process;
  if (name_of_process(process.parent) != process.name || start_time(process.parent) > start_time(getpid()))
    return std::nullopt;
  process.pid = process.parent;
  return process;
}

double bytes_of(const Reading& reading) {
  return static_cast<double>(reading.sample.info.tcpi_bytes_acked + reading.sample.info.tcpi_bytes_received);
}

}  // namespace

Delegates::Delegates() : inherited_(sockets_of(getpid())) {}

void Delegates::read(const Connection& connection) {
  if (!connection.peer.address.is_loopback() || connection.last_traffic != connection.last.sample.time ||
      bytes_of(connection.last) < kLeastBytes || known_servers_.size() >= kMostServers) {
    return;
  }
  if (known_servers_.insert(connection.peer.print().c_str()).second) new_servers_.push_back(connection.peer);
}

void Delegates::step() {
  const Time time = now();
  if (time < next_look_ || !seconds_.remains()) return;
  next_look_ = time + std::min<Duration>((time - start_) / 4, 1s);
  const Seconds before = own_cpu();
  try {
    find_unix_servers();
    find_loopback_servers();
    count_bytes();
  } catch (const Failure&) {
    next_look_ = Time::max();  // the supervisor says so if sock_diag does not work
  }
  seconds_.spend((own_cpu() - before).count());
}

void Delegates::finish() {
  try {
    count_bytes();
  } catch (const Failure&) {
    return;  // what was counted before stands
  }
}

void Delegates::find_unix_servers() {
  for (const Process& process : process_tree(getpid())) {
    if (process.pid == getpid()) continue;
    for (const OpenSocket& socket : open_sockets(process.pid).value_or(std::vector<OpenSocket>{})) {
      if (inherited_.contains(socket.inode) || known_servers_.size() >= kMostServers) continue;
      if (!protocol_of(process.pid, socket.fd).starts_with("UNIX")) continue;
      const std::optional<UnixServer> server = server_of(socket.inode);
      if (server && known_servers_.insert(server->address).second) watch_holder_of(server->inode, false);
    }
  }
}

void Delegates::find_loopback_servers() {
  const std::vector<Endpoint> servers = std::exchange(new_servers_, {});
  if (servers.empty()) return;
  const std::vector<TcpSocket> sockets = tcp_sockets();
  for (const Endpoint& server : servers) {
    const auto found = std::ranges::find_if(
        sockets, [&server](const TcpSocket& socket) { return socket.listening && socket.local.port == server.port; });
    if (found != sockets.end()) watch_holder_of(found->inode, true);
  }
}

void Delegates::watch_holder_of(std::uint64_t inode, bool over_tcp) {
  constexpr std::size_t kMostWatched = 8;
  for (const Process& process : all_processes()) {
    if (process.pid == 1 || watched_.size() == kMostWatched || !sockets_of(process.pid).contains(inode)) continue;
    const std::optional<Process> daemon = daemon_behind(process);
    if (!daemon || watched_.contains(daemon->pid)) return;
    const Delegate delegate{*daemon, 0, over_tcp, has_library(daemon->pid).value_or(false)};
    watched_[daemon->pid] = std::make_unique<Watched>(delegate, Monitor(daemon->pid));
    return;
  }
}

void Delegates::count_bytes() {
  for (auto& [pid, watched] : watched_) {
    const bool is_new = std::exchange(watched->is_new, false);
    for (Connection& connection : watched->monitor.poll()) {
      // A server's clients are not its transfers. ssh may leave its connection to a proxy that it has started.
      const std::string& name = watched->delegate.process.name;
      const bool is_own = connection.owner && (connection.owner->name == name || name == "ssh");
      if (is_new || !is_own || watched->monitor.registry().direction_of(connection) == Direction::in) continue;
      const bool was_known = connection.first.sample.time != connection.last.sample.time;
      watched->delegate.bytes += bytes_of(connection.last) - (was_known ? bytes_of(connection.first) : 0);
      connection.first = connection.last;
    }
  }
}

std::optional<Delegate> Delegates::busiest() const {
  std::optional<Delegate> most;
  for (const auto& [pid, watched] : watched_) {
    const Delegate& delegate = watched->delegate;
    // ssh listens on a Unix socket only for those who share its connection.
    const bool counts = delegate.bytes >= 4 * kLeastBytes || (delegate.process.name == "ssh" && !delegate.over_tcp);
    if (counts && (!most || delegate.bytes > most->bytes)) most = delegate;
  }
  return most;
}

}  // namespace nagle
