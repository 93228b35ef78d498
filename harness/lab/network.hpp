// The lab's two hosts. Each has one device, a veth whose other end is where the emulator runs:
//
//     near: lab0 ── to-near  (emulator)  to-far ── lab0 :far
#pragma once

#include "lab/link.hpp"
#include "lab/namespace.hpp"

namespace nagle::lab {

/// From the ranges that are set aside for benchmarks (RFC 2544 and RFC 5180).
struct Addresses {
  const char* ipv4;
  const char* ipv6;
};

struct Host {
  Addresses usual;
  Addresses second;  ///< never the source of a connection that does not ask for them
  const char* port;  ///< the emulator's end of its veth
};

inline constexpr Host kNear{{"198.18.0.1", "2001:2::1"}, {"198.18.0.3", "2001:2::3"}, "to-near"};
inline constexpr Host kFar{{"198.18.0.2", "2001:2::2"}, {"198.18.0.4", "2001:2::4"}, "to-far"};

/// False on a kernel without IPv6, where the lab has IPv4 alone.
bool has_ipv6();

/// The lines of /etc/hosts that name the two hosts.
std::string host_names();

/// Gives `place` its device, addresses, routes and TCP settings. The host's port appears in the caller's namespace.
void set_up_host(const NetworkNamespace& place, const Host& host, const Link& link);

/// How many TCP sockets listen there, and how many UDP sockets are bound.
std::size_t count_servers(const NetworkNamespace& place);

}  // namespace nagle::lab
