#include "monitor/delegates.hpp"

#include <climits>

#include "monitor/unix_sockets.hpp"
#include "support/failure.hpp"

namespace nagle {
namespace {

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
      bytes_of(connection.last) < kLeastBytes) {
    return;
  }
  if (meet(connection.peer.print().c_str())) new_servers_.push_back(connection.peer);
}

bool Delegates::meet(const std::string& address) {
  constexpr std::size_t kMostServers = 64;
  const bool is_new = !last_met_.contains(address);
  if (is_new && last_met_.size() == kMostServers) return false;
  last_met_[address] = now();
  return is_new;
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

/// The kernel searches all its Unix sockets for each that it is asked about, so this asks about few. A client has few.
void Delegates::find_unix_servers() {
  constexpr int kMostDescriptors = 64;
  int questions = 32;
  const auto low_ones = [](int fd) { return fd < kMostDescriptors ? fd : INT_MAX / 2; };
  for (const Process& process : process_tree(getpid())) {
    if (process.pid == getpid()) continue;
    for (const OpenSocket& socket : open_sockets(process.pid, low_ones).value_or(std::vector<OpenSocket>{})) {
      if (inherited_.contains(socket.inode) || !protocol_of(process.pid, socket.fd).starts_with("UNIX")) continue;
      if (questions-- == 0) return;
      const std::optional<UnixServer> server = server_of(socket.inode);
      if (server && meet(server->address)) watch_holder_of(server->inode, server->address, false);
    }
  }
}

void Delegates::find_loopback_servers() {
  const std::vector<Endpoint> servers = std::exchange(new_servers_, {});
  if (servers.empty()) return;
  const std::vector<TcpSocket> sockets = tcp_listeners();
  for (const Endpoint& server : servers) {
    const auto found =
        std::ranges::find_if(sockets, [&server](const TcpSocket& socket) { return socket.local.port == server.port; });
    if (found != sockets.end()) watch_holder_of(found->inode, server.print().c_str(), true);
  }
}

void Delegates::watch_holder_of(std::uint64_t inode, const std::string& address, bool over_tcp) {
  constexpr std::size_t kMostWatched = 8;
  for (const Process& process : all_processes()) {
    if (process.pid == 1 || watched_.size() == kMostWatched || !sockets_of(process.pid).contains(inode)) continue;
    const std::optional<Process> daemon = daemon_behind(process);
    if (!daemon || watched_.contains(daemon->pid)) return;
    const Delegate delegate{*daemon, 0, over_tcp, has_library(daemon->pid).value_or(false)};
    watched_.emplace(daemon->pid, Watched{delegate, address, Monitor(daemon->pid)});
    return;
  }
}

void Delegates::count_bytes() {
  for (auto& [pid, watched] : watched_) {
    // What it moves counts from the first look, and for as long as the command keeps in touch.
    const bool counts = last_met_.at(watched.address) >= watched.last_but_one_look && watched.last_look != Time{};
    watched.last_but_one_look = std::exchange(watched.last_look, now());
    for (Connection& connection : watched.monitor.poll()) {
      // A server's clients are not its transfers. ssh may leave its connection to a proxy that it has started.
      const std::string& name = watched.delegate.process.name;
      const bool is_own = connection.owner && (connection.owner->name == name || name == "ssh");
      if (!is_own || watched.monitor.registry().direction_of(connection) == Direction::in) continue;
      const bool was_known = connection.first.sample.time != connection.last.sample.time;
      if (counts) watched.delegate.bytes += bytes_of(connection.last) - (was_known ? bytes_of(connection.first) : 0);
      connection.first = connection.last;
    }
  }
}

std::optional<Delegate> Delegates::busiest() const {
  std::optional<Delegate> most;
  for (const auto& [pid, watched] : watched_) {
    const Delegate& delegate = watched.delegate;
    const bool counts = delegate.has_moved_much() || delegate.is_ssh_master();
    if (counts && (!most || delegate.bytes > most->bytes)) most = delegate;
  }
  return most;
}

}  // namespace nagle
