// What the families of sending, receiving and waiting hooks have in common. `call` makes the real call.
#pragma once

#include <sys/types.h>

#include <optional>

#include "coalesce/release.hpp"
#include "coalesce/writing.hpp"
#include "socket/govern.hpp"

namespace nagle::hooks {

using coalesce::Outgoing;

/// A reference to a function object, so that the slow paths are compiled once.
class Call {
 public:
  template <class Function>
  Call(const Function& function)
      : function_(&function),
        invoke_([](const void* own) -> ssize_t { return (*static_cast<const Function*>(own))(); }) {}

  ssize_t operator()() const { return invoke_(function_); }

 private:
  const void* function_;
  ssize_t (*invoke_)(const void*);
};

ssize_t send_followed(int fd, const Outgoing& outgoing, Call call);
/// A small write to a corked socket. Returns 0 if it is still to be made.
ssize_t send_corked(Connection& connection, int fd, const void* data, std::size_t size, int flags);
ssize_t receive_followed(int fd, int flags, Call call);
/// A send with MSG_FASTOPEN is also the connect.
ssize_t connect_and_send(int fd, const sockaddr* address, socklen_t length, Call call);

/// For a call whose bytes cannot be held, and must follow those that are.
template <class Function>
[[gnu::always_inline]] inline ssize_t send_in_order(int fd, int flags, Function call) {
  return table::peek(fd).is_plain() ? call() : send_followed(fd, {.flags = flags}, call);
}

/// Kept apart from the hook, which then needs no stack frame.
template <class Real, class... Rest>
[[gnu::noinline]] ssize_t receive_apart(int fd, int flags, Rest... rest) {
  return receive_followed(fd, flags, [=] { return Real{}(fd, rest...); });
}

[[gnu::always_inline]] inline bool passes_input(int fd) {
  const Slot slot = table::peek(fd);
  return slot.is_plain() && (coalesce::writer_bit == 0 || slot.is_storage());
}

/// `real(fd, rest...)` reads with these `flags`.
template <class Real, class... Rest>
[[gnu::always_inline]] inline ssize_t receive(int flags, Real real, int fd, Rest... rest) {
  return passes_input(fd) ? real(fd, rest...) : receive_apart<Real>(fd, flags, rest...);
}

/// The thread is about to wait for input on `fd`, if there is none.
void before_input(int fd, int flags = 0, Connection* connection = nullptr);

/// `look` makes the call without waiting. If that finds something the program does not wait, and bytes stay held.
template <class Look, class Function>
[[gnu::always_inline]] inline int wait(bool may_block, Look look, Function call) {
  if (coalesce::writer_bit != 0 && may_block && coalesce::thread_has_held_bytes()) {
    if (const int found = look(); found != 0) return found;
    coalesce::release_for_wait();
  }
  return call();
}

}  // namespace nagle::hooks
