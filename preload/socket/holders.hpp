// Counts the processes that hold a socket, so that the last of them may buffer its writes again.
//
// The counts lie in memory that a process shares with all that it forks. A fork adds one, and a holder takes its own
// away once it has closed the socket. A holder that ends, execs or lets the socket out in any other way takes nothing
// away. So a count may be too high but never too low, and 1 proves that the process which reads it is alone.
// The one exception is a close that races with another thread's vfork, which no hook sees.
#pragma once

#include <cstdint>

#include "socket/socket.hpp"

namespace nagle::holders {

/// Brackets the start of any child. A fork that overlaps another start is not counted.
class ForkGuard {
 public:
  ForkGuard();
  /// Whether no other child is being started.
  [[nodiscard]] bool is_alone() const { return is_alone_; }
  /// The child of this fork will hold every socket that has a count.
  void add_to_counts() const;
  /// After that, gives a count to a socket that has none, if it is still private.
  void begin_count(const Socket& socket) const;
  static void end();

 private:
  std::uint32_t epoch_;
  bool is_alone_;
};

/// A process that is not counted may have the socket, or any socket. Call these before marking it as shared.
void lose_count(const Socket& socket);
void lose_all_counts();

/// This process's part of a count.
struct Share {
  std::uint64_t slot = 0;  ///< 0 if it has none
  std::uint32_t epoch = 0;
  std::uint32_t starts = 0;
};
/// Before the socket's last descriptor is closed.
[[nodiscard]] Share take_share(const Socket& socket);
/// After it is closed.
void give_back(Share share);
/// From here on, a socket that one thread closes may stay open in the others.
void before_table_is_unshared();

/// Whether every other holder has closed the socket.
bool is_alone(const Socket& socket);
/// Marks it as private, if so.
bool reclaim(Socket& socket);

void restart_in_child();

}  // namespace nagle::holders
