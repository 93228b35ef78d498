#include "monitor/monitor.hpp"

#include <unordered_map>

#include "monitor/borrow.hpp"
#include "support/failure.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

/// Who has each socket open, by inode. Of several processes, the one that comes last.
auto owners_among(const std::vector<Process>& processes) {
  std::unordered_map<std::uint64_t, std::pair<Process, OpenSocket>> owners;
  for (const Process& process : processes) {
    for (const OpenSocket& socket : open_sockets(process.pid).value_or(std::vector<OpenSocket>{})) {
      owners[socket.inode] = {process, socket};
    }
  }
  return owners;
}

std::optional<Endpoint> endpoint_of(int fd, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t length = sizeof address;
  if (query(fd, reinterpret_cast<sockaddr*>(&address), &length) != 0) return std::nullopt;
  return Endpoint::from(reinterpret_cast<const sockaddr*>(&address), length);
}

/// Nothing unless `fd` is a connected TCP socket.
std::optional<Connection> read_connection(int fd) {
  const auto local = endpoint_of(fd, getsockname);
  const auto peer = endpoint_of(fd, getpeername);
  std::optional<Sample> sample = local && peer ? read_counters(fd) : std::nullopt;
  if (!sample) return std::nullopt;
  read_options(fd, *sample);
  const std::uint64_t cookie = kernel::get_option<std::uint64_t>(fd, SOL_SOCKET, SO_COOKIE).value_or(0);
  return Connection{.cookie = cookie, .local = *local, .peer = *peer, .last = {*sample}, .borrowed = true};
}

/// Completes the last reading of each connection, which is the first reading too for a new one.
std::vector<Connection>& read_cpu(std::vector<Connection>& connections) {
  std::unordered_map<pid_t, Seconds> demand;
  for (Connection& connection : connections) {
    if (const std::optional<Process>& owner = connection.owner) {
      if (!demand.contains(owner->pid)) demand[owner->pid] = cpu_demand(owner->pid);
      connection.last.cpu = demand[owner->pid];
    }
    if (connection.first.sample.time == Time{}) connection.first = connection.last;
  }
  return connections;
}

}  // namespace

Evidence evidence_between(const Reading& earlier, const Reading& later, std::string_view program) {
  const Seconds period = later.sample.time - earlier.sample.time;
  // The demand can fall, since a thread that ends takes its waiting time with it.
  const double cpu_share = later.cpu > earlier.cpu ? (later.cpu - earlier.cpu) / period : 0;
  return {later.sample, earlier.sample, period, is_ssh(program), cpu_share};
}

std::vector<Connection>& Monitor::poll() {
  std::vector<TcpSocket> sockets;
  try {
    sockets = tcp_sockets();
  } catch (const Failure&) {
    if (!borrows_) throw;
  }
  std::erase_if(sockets, [](const TcpSocket& socket) { return socket.listening || socket.inode == 0; });
  std::unordered_map<std::uint64_t, const TcpSocket*> listed;
  for (const TcpSocket& socket : sockets) listed[socket.cookie] = &socket;

  std::unordered_set<std::uint64_t> known;
  for (Connection& connection : std::exchange(connections_, {})) {
    if (!update(connection, listed[connection.cookie])) continue;
    known_.insert(connection.cookie);
    connections_.push_back(std::move(connection));
  }
  std::optional<decltype(owners_among({}))> owners;
  for (const TcpSocket& socket : sockets) {
    known.insert(socket.cookie);
    if (known_.contains(socket.cookie)) continue;
    if (!owners) owners = owners_among(processes());
    Connection connection{.cookie = socket.cookie, .local = socket.local, .peer = socket.peer, .last = {socket.sample}};
    if (owners->contains(socket.inode)) std::tie(connection.owner, connection.descriptor) = owners->at(socket.inode);
    if (connection.owner || (!root_ && socket.user == getuid())) connections_.push_back(std::move(connection));
  }
  known_ = std::move(known);
  return read_cpu(connections_);
}

/// Returns false if the connection has gone.
bool Monitor::update(Connection& connection, const TcpSocket* listed) const {
  Sample& sample = connection.last.sample;
  if (listed == nullptr) {
    return borrows_ && with_socket(connection, [&sample](int fd) { sample = read_counters(fd).value_or(sample); });
  }
  const Sample before = std::exchange(sample, listed->sample);
  if (connection.borrowed) {
    sample.send_buffer.fixed = before.send_buffer.fixed;
    sample.receive_buffer.fixed = before.receive_buffer.fixed;
  }
  return true;
}

std::vector<Connection>& Monitor::borrow_each() {
  borrows_ = true;
  for (const Process& process : processes()) {
    if (process.pid == getpid()) continue;
    const auto sockets = open_sockets(process.pid);
    if (!sockets) refuse_borrow(process, EPERM);
    for (const OpenSocket& socket : *sockets) {
      std::optional<Connection> connection = read_connection(borrow_socket(process, socket).get());
      if (!connection || !known_.insert(connection->cookie).second) continue;
      connection->owner = process;
      connection->descriptor = socket;
      connections_.push_back(std::move(*connection));
    }
  }
  return read_cpu(connections_);
}

bool Monitor::with_socket(Connection& connection, const std::function<void(int)>& action) const {
  if (!connection.owner) return false;
  Descriptor socket = borrow_socket(*connection.owner, connection.descriptor);
  if (!socket) {
    // The program may have moved it to another descriptor, or left it to a child.
    const auto owners = owners_among(processes());
    if (!owners.contains(connection.descriptor.inode)) return false;
    std::tie(*connection.owner, connection.descriptor) = owners.at(connection.descriptor.inode);
    socket = borrow_socket(*connection.owner, connection.descriptor);
    if (!socket) return false;
  }
  action(socket.get());
  read_options(socket.get(), connection.last.sample);
  connection.borrowed = true;
  return true;
}

}  // namespace nagle
