// What reads and writes on a connection go through, beyond the fast paths in the hooks.
#pragma once

#include <pthread.h>

#include "coalesce/writing.hpp"
#include "connection/real_call.hpp"
#include "connection/table.hpp"
#include "sys/kernel.hpp"

namespace nagle {

using coalesce::Outgoing;

ssize_t send_followed(int fd, const Outgoing& outgoing, Call call);
ssize_t receive_followed(int fd, int flags, Call call);

/// What send_corked does once the kernel has answered `count`.
ssize_t finish_corked(Connection& connection, int fd, const void* data, std::size_t size, int flags, bool adds_more,
                      long count);

/// A small write to a batch that the kernel holds. Returns 0 if the write is still to be made.
///
/// With the deadline thread alive, libc's write pays for being a cancellation point, and the kernel's for a shared file
/// table. A bare send that cannot block wins that back.
[[gnu::always_inline]] inline ssize_t send_corked(Connection& connection, int fd, const void* data, std::size_t size,
                                                  int flags) {
  if (size - 1 >= kSmallWrite || !connection.pending.has_bytes_of_this_thread()) return 0;
  const coalesce::KernelHold hold = connection.pending.kernel_hold();
  // The others end at their deadline, and the next write is then a cancellation point.
  if (hold == coalesce::KernelHold::nagle) pthread_testcancel();
  const bool adds_more = hold == coalesce::KernelHold::more;
  const long count =
      kernel::call(SYS_sendto, fd, data, size, flags | MSG_DONTWAIT | (adds_more ? MSG_MORE : 0), nullptr, 0);
  return finish_corked(connection, fd, data, size, flags, adds_more, count);
}

/// For a call whose bytes cannot be buffered, and must follow those that are.
template <class Function>
[[gnu::always_inline]] inline ssize_t send_in_order(int fd, int flags, Function call) {
  return table::peek(fd).is_plain() ? call() : send_followed(fd, {.flags = flags}, call);
}

[[gnu::always_inline]] inline bool passes_input(int fd) {
  const Slot slot = table::peek(fd);
  return slot.is_plain() && (!coalesce::Writers::thread_may_have_pending() || slot.is_storage());
}

/// Kept apart from the hook, which then needs no stack frame.
template <class Real, class... Rest>
[[gnu::noinline]] ssize_t receive_apart(int fd, int flags, Rest... rest) {
  Connection* connection = table::peek(fd).connection();
  if (connection != nullptr && !coalesce::Writers::thread_may_have_pending() && connection->driver.skips_read())
    return Real{}(fd, rest...);
  return receive_followed(fd, flags, [=] { return Real{}(fd, rest...); });
}

/// `real(fd, rest...)` reads with these `flags`.
template <class Real, class... Rest>
[[gnu::always_inline]] inline ssize_t receive(int flags, Real real, int fd, Rest... rest) {
  return passes_input(fd) ? real(fd, rest...) : receive_apart<Real>(fd, flags, rest...);
}

int accept_with(int listener, Call call);
int shutdown_with(int fd, int how, Call call);

}  // namespace nagle
