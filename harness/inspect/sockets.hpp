// The TCP sockets of this network namespace, seen from outside through sock_diag.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "policy/address.hpp"
#include "sys/tcp.hpp"

namespace nagle {

struct TcpSocket {
  std::uint64_t inode = 0;  ///< as in OpenSocket; 0 if no process holds it
  std::uint64_t cookie = 0;
  uid_t user = 0;
  bool listening = false;
  Endpoint local;
  Endpoint peer;
  tcp_info info{};
  std::string congestion;
  int tos = 0;
  std::uint32_t send_buffer = 0;  ///< as getsockopt gives it
};

/// Every user's listeners and connections over IPv4 and IPv6, but for those in TIME_WAIT. Throws Failure.
std::vector<TcpSocket> tcp_sockets();

/// Those that `root` or one of its descendants holds open.
std::vector<TcpSocket> tcp_sockets_of_tree(pid_t root);

}  // namespace nagle
