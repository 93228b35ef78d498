// Where an outgoing connection leaves from: the keys `source` and `interface`. It leaves from there or not at all.
#pragma once

#include "policy/address.hpp"
#include "socket/socket.hpp"

namespace nagle::outgoing {

/// Binds a socket that is about to connect, unless the program has. Returns 0, or the error with which the connect
/// must fail; the cause has then been said.
[[nodiscard]] int bind_for(Socket& socket, int fd, const Endpoint& peer);

/// For a connection that was opened where no hook saw it: warns if it has left by another way than its policy's.
void review(Socket& socket, int fd);

/// Warns that the keys end here, since nothing can be bound from inside a seccomp filter.
void before_sandbox();

}  // namespace nagle::outgoing
