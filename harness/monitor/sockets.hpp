// Sockets, seen from outside through sock_diag.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "policy/address.hpp"
#include "support/allowance.hpp"
#include "support/descriptor.hpp"
#include "tcp/sample.hpp"

namespace nagle {

struct SocketId {
  std::uint64_t cookie = 0;  ///< the kernel's name for the socket, which it never uses again
  Endpoint local{};
  Endpoint peer{};
  std::uint32_t device = 0;  ///< the index of the one that it is bound to, if any
};

struct TcpSocket : SocketId {
  std::uint64_t inode = 0;  ///< as in OpenSocket; 0 if no process holds it
  uid_t user = 0;
  bool listening = false;
  Sample sample;               ///< whether its buffers are fixed is only a guess
  std::uint16_t timeouts = 0;  ///< as in Report
};

/// A listener or a UDP socket. What arrives for it while its queue is full is dropped.
struct BoundReading {
  std::uint64_t inode = 0;
  Endpoint local{};
  Endpoint peer{};                   ///< port 0 unless it is a connected UDP socket
  std::uint32_t backlog = 0;         ///< a listener's
  std::uint32_t send_buffer = 0;     ///< as getsockopt gives it
  std::uint32_t receive_buffer = 0;  ///< the same
  std::uint32_t drops = 0;           ///< since it was made
};
enum class BoundKind : std::uint8_t { listener, udp };

struct SocketOfUser : SocketId {
  uid_t user = 0;
};
using SocketsByInode = std::unordered_map<std::uint64_t, SocketOfUser>;

/// Every user's listeners and connections in this network namespace, except those in TIME_WAIT. Throws Failure.
std::vector<TcpSocket> tcp_sockets();
/// The listeners alone, without their counters. Throws Failure.
std::vector<TcpSocket> tcp_listeners();

/// The sockets of one network namespace.
class SockDiag {
 public:
  /// This process's own, or the one in which `netlink` was made.
  SockDiag();
  explicit SockDiag(Descriptor netlink);

  /// Those that a process holds. A listener's peer has port 0. Throws Failure.
  [[nodiscard]] SocketsByInode list_by_inode(int family);
  /// Throws Failure.
  [[nodiscard]] std::vector<BoundReading> list_bound(BoundKind kind);
  /// Reads one connection, at a cost that does not depend on how many others there are. Nothing if it has ended.
  [[nodiscard]] std::optional<TcpSocket> find(const SocketId& socket);

 private:
  Descriptor netlink_;
  std::vector<char> buffer_;
};

/// Hears the last counters of each TCP socket that the kernel destroys, in any program. That makes every close on the
/// machine a few microseconds dearer, so it stops listening for a while when they come fast.
class DestroyedSockets {
 public:
  DestroyedSockets();
  /// These sockets, in place of earlier ones, are heard however fast others close. Only the first 128 count.
  void insist_on(std::vector<std::uint64_t> cookies);
  /// Those since the last call, some of them twice. Only `cookie`, `timeouts` and the sample's counters are of use.
  [[nodiscard]] std::vector<TcpSocket> take();
  [[nodiscard]] bool is_listening() const { return all_ || chosen_; }

 private:
  Allowance allowance_{1000, 2000};
  Clock::time_point pause_end_{};
  Descriptor all_;
  Descriptor chosen_;  ///< the kernel filters it by `cookies_`
  std::vector<std::uint64_t> cookies_;
  std::vector<char> buffer_;
};

}  // namespace nagle
