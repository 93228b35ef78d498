// Keeps a socket's options as its policy says.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string_view>

#include "socket/socket.hpp"

namespace nagle {

/// Sets one key, if the policy gives it a value. Under `auto` that includes removing a bulk mark.
void enforce(Socket& socket, int fd, const Option& option);

/// Sets one key, reports it, and warns if the kernel falls short. `evidence` is given for a decision of `auto`.
void apply(Socket& socket, int fd, const Option& option, const Value& value, std::string_view evidence = {});

/// Asks the kernel for the Facts of a socket whose past the library has not seen.
void read_facts(Socket& socket, int fd);

/// The kernel has taken the program's setsockopt call.
void note_option(Socket& socket, const Option& option, const Value& asked);

/// Whether the library has turned Nagle's algorithm on against the program's wish, and must push its writes.
inline bool overrides_nodelay(const Socket& socket) {
  return socket.has(Fact::wants_nodelay) && !socket.has(Fact::nodelay) && socket.policy().adaptive;
}

/// For when writes can no longer be pushed: gives such a program its TCP_NODELAY back.
void restore_nodelay(Socket& socket, int fd);

/// The lock for TCP_NODELAY and TCP_CORK, if another thread could be changing them for a moment.
std::optional<LockGuard> lock_against_push(Socket& socket);

}  // namespace nagle
