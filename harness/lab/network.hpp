// The lab's two hosts. Each has one device, a veth whose other end is where the emulator runs:
//
//     near: lab0 ── to-near  (emulator)  to-far ── lab0 :far
#pragma once

#include "lab/link.hpp"
#include "lab/namespace.hpp"

namespace nagle::lab {

struct Host {
  const char* name;
  const char* address;  ///< from the range that is set aside for benchmarks (RFC 2544)
  const char* port;     ///< the emulator's end of its veth
};

inline constexpr Host kNear{"near", "198.18.0.1", "to-near"};
inline constexpr Host kFar{"lab", "198.18.0.2", "to-far"};

/// Gives `place` its device, address, route and TCP settings. The host's port appears in the caller's namespace.
void set_up_host(const NetworkNamespace& place, const Host& host, const Link& link);

/// How many TCP sockets listen there, and how many UDP sockets are bound.
std::size_t count_servers(const NetworkNamespace& place);

}  // namespace nagle::lab
