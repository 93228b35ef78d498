// Copies of another process's sockets, through pidfd_getfd.
#pragma once

#include <string>

#include "monitor/registry.hpp"
#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "support/procfs.hpp"

namespace nagle {

/// Says why a process's sockets are out of reach, and what would work.
struct Unreachable : Failure {
  Unreachable(const Process& process, int error);

  /// The kernel or a filter refuses the call itself, so it would be the same for any other process.
  bool concerns_all;
};

/// Empty if the process has gone, or if the descriptor no longer is that socket. Throws Unreachable.
Descriptor borrow_socket(const Process& process, const OpenSocket& socket);
/// The same from whoever has the connection now.
Descriptor borrow_socket(Registry& registry, Connection& connection);
/// Throws Unreachable unless the process's sockets may be borrowed. It borrows none.
void check_reach(const Process& process);

/// What stood in the way of borrowing from a process.
struct Refusal {
  int error = 0;
  bool root = false;
  bool other_user = false;
  int ptrace_scope = 0;   ///< Yama's
  bool filtered = false;  ///< the call is refused even for this process's own descriptors
};

/// The cause and what would work.
std::string explain_refusal(const Refusal& refusal);

}  // namespace nagle
