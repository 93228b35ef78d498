// What reads and writes on a connection go through, beyond the fast paths in the hooks.
#pragma once

#include "coalesce/writing.hpp"
#include "connection/real_call.hpp"
#include "connection/table.hpp"

namespace nagle {

using coalesce::Outgoing;

ssize_t send_followed(int fd, const Outgoing& outgoing, Call call);
/// A small write to a batch that the kernel holds. Returns 0 if the write is still to be made.
ssize_t send_corked(Connection& connection, int fd, const void* data, std::size_t size, int flags);
ssize_t receive_followed(int fd, int flags, Call call);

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
