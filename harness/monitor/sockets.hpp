// The TCP sockets of this network namespace, seen from outside through sock_diag.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "policy/address.hpp"
#include "tcp/sample.hpp"

namespace nagle {

struct TcpSocket {
  std::uint64_t inode = 0;  ///< as in OpenSocket; 0 if no process holds it
  std::uint64_t cookie = 0;
  uid_t user = 0;
  bool listening = false;
  Endpoint local;
  Endpoint peer;
  Sample sample;  ///< whether its buffers are fixed is only a guess
};

/// Every user's listeners and connections over IPv4 and IPv6, except those in TIME_WAIT. Throws Failure.
std::vector<TcpSocket> tcp_sockets();

}  // namespace nagle
