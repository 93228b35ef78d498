#include "monitor/bound.hpp"

#include "support/failure.hpp"

namespace nagle {
namespace {

void keep_worst_drops(std::vector<BoundSocket>& sockets) {
  constexpr std::size_t kWorst = 4;
  std::ranges::stable_sort(sockets, std::greater{}, &BoundSocket::drops);
  sockets.resize(std::min(sockets.size(), kWorst));
}

}  // namespace

std::optional<Value> BoundSocket::shown(Key key) const {
  switch (key) {
    case Key::backlog: return Value::of(backlog);
    case Key::udp_sndbuf: return Value::of(send_buffer / 2);
    case Key::udp_rcvbuf: return Value::of(receive_buffer / 2);
    default: return std::nullopt;
  }
}

void BoundSockets::add(const HeldSocket& held, BoundKind kind) {
  if (open_.size() >= kMost || held.process.pid == getpid()) return;
  has_new_ |= open_.try_emplace(held.socket.inode, BoundSocket{{.inode = held.socket.inode}, kind, held}).second;
}

void BoundSockets::read_in(SockDiag& network, BoundKind kind, std::set<std::uint64_t>& listed) {
  try {
    for (const BoundReading& reading : network.list_bound(kind)) {
      const auto known = open_.find(reading.inode);
      if (known == open_.end()) continue;
      static_cast<BoundReading&>(known->second) = reading;
      listed.insert(reading.inode);
    }
  } catch (const Failure& failure) {
    failure_ = failure.what();
  }
}

void BoundSockets::read(Networks& networks, const SocketFinder& finder) {
  has_new_ = false;
  std::set<std::pair<pid_t, BoundKind>> holders;
  for (auto& [inode, socket] : open_) {
    // A daemon's first process leaves it to another.
    if (!finder.has_member(socket.held.process.pid)) {
      if (const std::vector<HeldSocket> others = finder.holders_of(inode); !others.empty())
        socket.held = others.front();
    }
    holders.emplace(socket.held.process.pid, socket.kind);
  }
  std::set<std::pair<std::shared_ptr<SockDiag>, BoundKind>> listings;
  for (const auto& [pid, kind] : holders) listings.emplace(networks.of(pid), kind);
  std::set<std::uint64_t> listed;
  for (const auto& [network, kind] : listings) {
    if (network) read_in(*network, kind, listed);
  }
  std::erase_if(open_, [&](const auto& entry) {
    const BoundSocket& socket = entry.second;
    if (listed.contains(socket.inode) || holds(socket.held.process.pid, socket.held.socket)) return false;
    if (socket.drops > 0) closed_.push_back(socket);
    return true;
  });
  keep_worst_drops(closed_);
}

std::vector<BoundSocket> BoundSockets::with_drops() const {
  std::vector<BoundSocket> sockets = closed_;
  for (const auto& [inode, socket] : open_) {
    if (socket.drops > 0) sockets.push_back(socket);
  }
  keep_worst_drops(sockets);
  return sockets;
}

}  // namespace nagle
