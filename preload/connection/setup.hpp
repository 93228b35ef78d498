// Gives each TCP socket a record and its policy, as it is made, connected, accepted or first met.
#pragma once

#include <sys/socket.h>

#include "connection/real_call.hpp"
#include "connection/table.hpp"
#include "runtime/thread.hpp"

namespace nagle {

/// Starts the library's thread, if the connection's policy needs it, and keeps it until the socket is closed.
void claim_thread(Socket& socket, int fd, thread::Caller caller);

/// socket() has returned `fd`.
int created_socket(int fd, int domain, int type, int protocol);

/// What `fd` is. One that the library has not met is examined, and if it is a TCP socket it gets its policy.
Slot examine(int fd);

/// The record of a connection whose reads and writes need more than passing on; else null.
Connection* follow(int fd);

/// connect, or a send of `payload` bytes with MSG_FASTOPEN.
ssize_t connect_with(int fd, const sockaddr* address, socklen_t length, Call call,
                     std::optional<std::size_t> payload = std::nullopt);
/// Every socket may be about to go where no hook sees it.
void hand_over_handshakes();
int bind_with(int fd, const sockaddr* address, socklen_t length, Call call);
int listen_with(int fd, Call call);
void accepted(int fd, const Connection& listener);

}  // namespace nagle
