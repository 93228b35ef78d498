// Follows the TCP connections of other processes as they come and go.
#pragma once

#include <functional>
#include <unordered_set>

#include "diagnose/diagnose.hpp"
#include "monitor/sockets.hpp"
#include "support/procfs.hpp"

namespace nagle {

/// One connection at one moment.
struct Reading {
  Sample sample{};
  Seconds cpu{};  ///< the owner's cpu_demand()
};

/// What happened on a connection of `program` between two readings.
Evidence evidence_between(const Reading& earlier, const Reading& later, std::string_view program);

struct Connection {
  std::uint64_t cookie = 0;  ///< the kernel's name for the socket, which it never uses again
  Endpoint local{};
  Endpoint peer{};
  std::optional<Process> owner{};  ///< nothing if this user may not see it
  OpenSocket descriptor{};         ///< in the owner
  Reading first{};
  Reading last{};
  bool borrowed = false;  ///< it has been, so the samples know whether its buffers are fixed

  /// Over all the time for which it has been followed.
  [[nodiscard]] Evidence evidence() const { return evidence_between(first, last, owner ? owner->name : ""); }
};

/// It reads through sock_diag and keeps no socket open, so it never delays a connection's end.
class Monitor {
 public:
  /// Follows `root` and its descendants or, with no root, all the connections that this user may see.
  explicit Monitor(std::optional<pid_t> root) : root_(root) {}

  /// Reads every connection again, adds the new ones at the end and drops the closed ones. Throws Failure.
  std::vector<Connection>& poll();

  /// In place of the first poll(), finds the connections by borrowing each socket for a moment. That also reaches what
  /// sock_diag does not list, such as another network namespace. Throws Failure unless every socket can be borrowed.
  std::vector<Connection>& borrow_each();

  /// Calls `action` with a copy of the socket, then reads its options again and closes the copy. Returns false if the
  /// connection has gone. Throws Failure if the kernel does not allow it.
  bool with_socket(Connection& connection, const std::function<void(int)>& action) const;

 private:
  [[nodiscard]] std::vector<Process> processes() const { return root_ ? process_tree(*root_) : all_processes(); }
  bool update(Connection& connection, const TcpSocket* listed) const;

  std::optional<pid_t> root_;
  std::vector<Connection> connections_;
  /// The cookies that were seen last, other programs' too. /proc is searched only when another one appears.
  std::unordered_set<std::uint64_t> known_;
  bool borrows_ = false;
};

}  // namespace nagle
