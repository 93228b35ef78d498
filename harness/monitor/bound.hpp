// The listeners and UDP sockets of a process tree, and what they have dropped.
#pragma once

#include "monitor/finder.hpp"
#include "monitor/networks.hpp"
#include "policy/match.hpp"

namespace nagle {

struct BoundSocket : BoundReading {
  BoundKind kind = BoundKind::listener;
  HeldSocket held{};  ///< by the first process that was seen with it, until that ends

  /// A UDP socket has no port until it is bound or has sent, and cannot be read before.
  [[nodiscard]] bool was_read() const { return local.port != 0; }
  /// The key that sizes its queue.
  [[nodiscard]] Key queue_key() const { return kind == BoundKind::udp ? Key::udp_rcvbuf : Key::backlog; }
  /// A key's value, if sock_diag shows it.
  [[nodiscard]] std::optional<Value> shown(Key key) const;
};

class BoundSockets {
 public:
  /// Any beyond these go unwatched.
  static constexpr std::size_t kMost = 4096;

  void add(const HeldSocket& held, BoundKind kind);
  [[nodiscard]] bool has_new() const { return has_new_; }

  /// Reads them all, and lets go of those that have been closed.
  void read(Networks& networks, const SocketFinder& finder);
  /// Why some could not be read; empty if all were.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  /// By inode.
  [[nodiscard]] const std::map<std::uint64_t, BoundSocket>& open() const { return open_; }
  /// The few that have dropped most, the worst first, whether or not they are still open.
  [[nodiscard]] std::vector<BoundSocket> with_drops() const;

 private:
  void read_in(SockDiag& network, BoundKind kind, std::set<std::uint64_t>& listed);

  std::map<std::uint64_t, BoundSocket> open_;
  std::vector<BoundSocket> closed_;  ///< only with drops
  std::string failure_;
  bool has_new_ = false;
};

}  // namespace nagle
