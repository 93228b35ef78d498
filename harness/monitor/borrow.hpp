// Copies of another process's sockets, through pidfd_getfd. The process runs on and notices nothing.
#pragma once

#include <string>

#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "support/procfs.hpp"

namespace nagle {

/// Says why a process's sockets are out of reach, and what would work.
struct Unreachable : Failure {
  Unreachable(const Process& process, int error);
};

/// Empty if the process has gone, or if the descriptor no longer is that socket. Throws Unreachable.
Descriptor borrow_socket(const Process& process, const OpenSocket& socket);

/// What stood in the way of borrowing from a process.
struct Refusal {
  int error = 0;
  bool root = false;
  bool other_user = false;
  int ptrace_scope = 0;  ///< Yama's
};

/// The cause and what would work.
std::string explain_refusal(const Refusal& refusal);

}  // namespace nagle
