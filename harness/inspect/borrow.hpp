// Copies of another process's sockets, through pidfd_getfd. The process runs on and notices nothing.
#pragma once

#include <string>
#include <vector>

#include "inspect/processes.hpp"
#include "policy/address.hpp"
#include "support/descriptor.hpp"
#include "sys/tcp.hpp"

namespace nagle {

struct BorrowedConnection {
  Process owner;
  Descriptor socket;
  Endpoint local;
  Endpoint peer;

  [[nodiscard]] tcp_info info() const;
};

/// Each TCP connection of these processes, once. Throws Failure, with what would work, unless all can be had.
std::vector<BorrowedConnection> borrow_connections(const std::vector<Process>& processes);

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
