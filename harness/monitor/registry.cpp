#include "monitor/registry.hpp"

namespace nagle {

Connection* Registry::with_cookie(std::uint64_t cookie) const {
  const auto found = by_cookie_.find(cookie);
  return found != by_cookie_.end() ? found->second : nullptr;
}

Connection* Registry::with_inode(std::uint64_t inode) const {
  const auto found = by_inode_.find(inode);
  return found != by_inode_.end() ? found->second : nullptr;
}

std::vector<Connection*> Registry::all() const {
  std::vector<Connection*> connections;
  connections.reserve(by_cookie_.size());
  for (const auto& [cookie, connection] : by_cookie_) connections.push_back(connection);
  return connections;
}

std::vector<HeldSocket> Registry::search(bool thorough) {
  std::vector<HeldSocket> found = finder_.search(thorough);
  for (const HeldSocket& held : finder_.new_udp()) bound_.add(held, BoundKind::udp);
  return found;
}

Connection* Registry::enter(const HeldSocket& held, Listings& listings, std::list<Connection>& list) {
  Connection* connection = with_inode(held.socket.inode);
  if (connection == nullptr) {
    const std::optional<Listed> listed = listings.find(held.process, held.socket.inode);
    if (!listed) return nullptr;
    if (listed->socket.listening) {
      listening_ports_.insert(listed->socket.local.port);
      bound_.add(held, BoundKind::listener);
      finder_.remember(held, false);
      return nullptr;
    }
    connection = &add(*listed, list);
  }
  // The socket may be connected again, and must then be found.
  if (connection->state >= Connection::State::gone) return nullptr;
  finder_.remember(held, connection->state == Connection::State::open);
  return connection;
}

Connection& Registry::add(const Listed& listed, std::list<Connection>& list) {
  const TcpSocket& socket = listed.socket;
  Connection& added = list.emplace_back(Connection{
      socket, listed.network, std::nullopt, {-1, socket.inode}, {socket.sample}, {socket.sample}, socket.sample.time});
  by_inode_[socket.inode] = by_cookie_[socket.cookie] = &added;
  return added;
}

void Registry::remove(std::list<Connection>& list, std::list<Connection>::iterator place) {
  by_inode_.erase(place->descriptor.inode);
  by_cookie_.erase(place->cookie);
  list.erase(place);
}

void Registry::set_state(Connection& connection, Connection::State state) {
  connection.state = state;
  if (state != Connection::State::open && connection.owner)
    finder_.forget(connection.owner->pid, connection.descriptor);
}

void Registry::read(Connection& connection) {
  const std::optional<TcpSocket> socket = connection.network->find(connection);
  if (!socket) return set_state(connection, Connection::State::gone);
  connection.take(socket->sample);
  connection.timeouts = socket->timeouts;
  if (socket->inode == 0) set_state(connection, Connection::State::draining);
}

bool Registry::locate(Connection& connection) {
  if (!connection.owner || connection.state != Connection::State::open) return false;
  if (connection.is_with_owner()) return true;
  finder_.forget(connection.owner->pid, connection.descriptor);
  std::vector<HeldSocket> holders = finder_.holders_of(connection.descriptor.inode);
  std::erase_if(holders, [](const HeldSocket& held) { return !holds(held.process.pid, held.socket); });
  if (holders.empty() && search_seconds_.remains()) {
    const Seconds start = own_cpu();
    holders = search(size() < SocketFinder::kMany);
    search_seconds_.spend((own_cpu() - start).count());
  }
  return std::ranges::any_of(holders, [&connection](const HeldSocket& held) {
    if (held.socket.inode != connection.descriptor.inode) return false;
    std::tie(connection.owner, connection.descriptor) = std::tie(held.process, held.socket);
    return connection.is_with_owner();
  });
}

std::vector<pid_t> Registry::other_holders(const Connection& connection) const {
  std::vector<pid_t> others;
  const pid_t owner = connection.owner ? connection.owner->pid : 0;
  for (const auto& [process, socket] : finder_.holders_of(connection.descriptor.inode, owner)) {
    if (process.pid != getpid() && holds(process.pid, socket)) others.push_back(process.pid);
  }
  return others;
}

Direction Registry::direction_of(const Connection& connection) const {
  // A process that was started for one connection has no listener.
  return listening_ports_.contains(connection.local.port)
             ? Direction::in
             : guess_direction(connection.local.port, connection.peer.port);
}

}  // namespace nagle
