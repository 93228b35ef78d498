// The key `connect_timeout`.
//
// The kernel has two limits on a handshake. TCP_USER_TIMEOUT is exact, but would go on to govern the connection, so it
// is only borrowed, until the next call on the socket finds the handshake over. TCP_SYNCNT governs nothing else, but
// knows only a few times. It takes over wherever that next call might not come through a hook.
#pragma once

#include <cstddef>

#include "socket/socket.hpp"
#include "sys/function_ref.hpp"

namespace nagle::handshake {

/// Makes the call that starts the handshake, under the policy's limit. `payload` is the size of TCP Fast Open's data.
ssize_t start(Socket& socket, int fd, std::optional<std::size_t> payload, FunctionRef<ssize_t()> call);

inline bool borrows_timeout(const Socket& socket) { return socket.has(Fact::borrowed_timeout); }

/// Gives TCP_USER_TIMEOUT back if the handshake is over.
void settle(Socket& socket, int fd);
/// Gives it back in any case, and leaves a handshake that is not over to TCP_SYNCNT.
void hand_over(Socket& socket, int fd);
/// Whether a socket has borrowed it since the last call. If so, the caller must hand every socket over.
bool any_to_hand_over();

/// Runs a call that reads or sets TCP_USER_TIMEOUT as if that were not borrowed.
int with_own_timeout(Socket& socket, int fd, FunctionRef<int()> call);

}  // namespace nagle::handshake
