// Copies of another process's sockets, through pidfd_getfd. The process runs on and notices nothing.
#pragma once

#include <string>

#include "support/descriptor.hpp"
#include "support/procfs.hpp"

namespace nagle {

/// Empty if the process has gone, or if the descriptor no longer is that socket. Throws as refuse_borrow() does.
Descriptor borrow_socket(const Process& process, const OpenSocket& socket);

/// Throws a Failure that says why the process's sockets are out of reach, and what would work.
[[noreturn]] void refuse_borrow(const Process& process, int error);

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
