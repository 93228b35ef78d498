// What reads and writes on a connection go through, beyond the fast paths in the hooks.
#pragma once

#include <pthread.h>

#include "coalesce/writing.hpp"
#include "connection/real_call.hpp"
#include "connection/table.hpp"
#include "connection/waits.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"
#include "sys/kernel.hpp"

namespace nagle {

using coalesce::Outgoing;

ssize_t send_followed(int fd, const Outgoing& outgoing, Call call);
ssize_t receive_followed(int fd, int flags, Call call);

/// What send_held does once the kernel has answered `count`. `flags` include the hold's.
ssize_t finish_held(Connection& connection, int fd, const void* data, std::size_t size, int flags, coalesce::Hold hold,
                    long count);

/// A small write to a batch that the kernel holds. Returns 0 if the write is still to be made.
///
/// With the library's thread alive, libc's write pays for being a cancellation point, and the kernel's for a shared
/// file table. A bare send that cannot block wins that back.
[[gnu::always_inline]] inline ssize_t send_held(Connection& connection, int fd, const void* data, std::size_t size,
                                                int flags) {
  constexpr std::size_t kLargest = 4096;
  if (size - 1 >= kLargest || !connection.pending.has_bytes_of_this_thread()) return 0;
  const coalesce::Hold hold = connection.pending.hold().kind();
  // The others end at their deadline, and the next write is then a cancellation point.
  if (hold == coalesce::Hold::nagle) pthread_testcancel();
  flags |= coalesce::flags_for(hold);
  const long count = kernel::call(SYS_sendto, fd, data, size, flags | MSG_DONTWAIT, nullptr, 0);
  return finish_held(connection, fd, data, size, flags, hold, count);
}

/// A thread that goes on to another connection has, for now, said all that it will on the last.
[[gnu::always_inline]] inline void turn_to(int fd) {
  if (adaptive::turn.unfinished != fd && adaptive::turn.unfinished != adaptive::Turn::kNone) finish_turn();
}

/// The tracker of a connection whose reads and writes concern `auto` alone, or else null. They then take a short way.
[[gnu::always_inline]] inline adaptive::CallTracker* lone_tracker(const Connection* connection) {
  const bool is_alone =
      connection != nullptr && connection->socket.has(Fact::auto_alone) && !process::sandboxed && !rules::has_news();
  return is_alone ? connection->tracker() : nullptr;
}

/// A larger write may be made in pieces, so that `auto` can take samples between them.
inline constexpr std::size_t kLargestWhole = 256 * 1024;

constexpr adaptive::Write kind_of_write(int flags) {
  return (flags & MSG_MORE) != 0 ? adaptive::Write::held : adaptive::Write::plain;
}

/// Makes a write for which `auto` has something left to do.
ssize_t finish_tracked(Connection& connection, int fd, adaptive::AfterWrite after, Call call);

/// For a call whose bytes cannot be buffered, and must follow those that are.
template <class Function>
[[gnu::always_inline]] inline ssize_t send_in_order(int fd, int flags, Function call) {
  return table::peek(fd).is_plain() ? call() : send_followed(fd, {.flags = flags}, call);
}

[[gnu::always_inline]] inline bool passes_input(int fd) {
  const Slot slot = table::peek(fd);
  return slot.is_plain() && (!coalesce::Writers::thread_may_have_pending() || slot.is_storage());
}

/// Another thread may have closed the descriptor while a call on it blocked.
[[gnu::always_inline]] inline bool is_still_at(int fd, const Connection& connection) {
  return table::peek(fd).connection() == &connection;
}

/// Kept apart from the hook, which then needs no stack frame.
template <class Real, class... Rest>
[[gnu::noinline]] ssize_t receive_apart(int fd, int flags, Rest... rest) {
  Connection* connection = table::peek(fd).connection();
  adaptive::CallTracker* tracker = lone_tracker(connection);
  if (tracker == nullptr || coalesce::Writers::thread_may_have_pending())
    return receive_followed(fd, flags, [=] { return Real{}(fd, rest...); });
  turn_to(fd);
  tracker->before_read(connection->socket, fd, flags);
  const ssize_t result = Real{}(fd, rest...);
  if (result > 0 && (flags & MSG_PEEK) == 0 && is_still_at(fd, *connection) && !process::sandboxed)
    tracker->after_read(connection->socket, fd, static_cast<std::size_t>(result));
  return result;
}

/// `real(fd, rest...)` reads with these `flags`.
template <class Real, class... Rest>
[[gnu::always_inline]] inline ssize_t receive(int flags, Real real, int fd, Rest... rest) {
  return passes_input(fd) ? real(fd, rest...) : receive_apart<Real>(fd, flags, rest...);
}

int accept_with(int listener, Call call);
int shutdown_with(int fd, int how, Call call);

}  // namespace nagle
