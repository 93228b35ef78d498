#include "monitor/monitor.hpp"

namespace nagle {
namespace {

/// Completes the last reading of each connection, which is the first reading too for a new one.
void read_cpu(std::list<Connection>& connections) {
  std::unordered_map<pid_t, Seconds> demand;
  for (Connection& connection : connections) {
    if (const std::optional<Process>& owner = connection.owner) {
      if (!demand.contains(owner->pid)) demand[owner->pid] = cpu_demand(owner->pid);
      connection.last.cpu = demand[owner->pid];
    }
    if (connection.first.sample.time == connection.last.sample.time) connection.first = connection.last;
  }
}

}  // namespace

std::list<Connection>& Monitor::poll() {
  for (auto next = connections_.begin(); next != connections_.end();) {
    const auto place = next++;
    registry_.read(*place);
    if (place->state != Connection::State::open) registry_.remove(connections_, place);
  }
  Listings listings(registry_.networks());
  for (const HeldSocket& held : registry_.search(true)) {
    if (whole_machine_ && !shares_our_network(held.process.pid)) continue;
    if (Connection* connection = registry_.enter(held, listings, connections_))
      std::tie(connection->owner, connection->descriptor) = std::tie(held.process, held.socket);
  }
  out_of_sight_ = listings.out_of_sight();
  // The user's own sockets count, even in a process that hides its descriptors.
  for (const std::uint64_t inode : whole_machine_ ? listings.connections_of(getuid()) : std::vector<std::uint64_t>{}) {
    if (registry_.with_inode(inode) != nullptr) continue;
    if (const auto listed = listings.find_in(registry_.networks().own(), inode)) registry_.add(*listed, connections_);
  }
  read_cpu(connections_);
  return connections_;
}

void Monitor::glance() {
  constexpr std::size_t kMost = 64;
  constexpr std::uint32_t kBusyWithinMs = 2000;
  std::vector<Connection*> busy;
  for (Connection& connection : connections_) {
    const tcp_info& info = connection.last.sample.info;
    if (connection.state == Connection::State::open &&
        std::min(info.tcpi_last_data_sent, info.tcpi_last_data_recv) < kBusyWithinMs) {
      busy.push_back(&connection);
    }
  }
  const std::size_t turns = (busy.size() + kMost - 1) / kMost;
  if (turns == 0) return;
  for (std::size_t at = glances_++ % turns; at < busy.size(); at += turns) registry_.read(*busy[at]);
}

}  // namespace nagle
