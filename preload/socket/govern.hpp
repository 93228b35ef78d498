// Keeps a socket's options as its policy says, from its birth to its end.
#pragma once

#include <optional>
#include <string_view>

#include "socket/table.hpp"

namespace nagle::govern {

/// socket() has returned a TCP socket.
void created(int fd);

/// What `fd` is. One that the library has not met is examined, and if it is a TCP socket it gets its policy.
Slot examine(int fd);

/// The record of a connection whose reads and writes need more than passing on; else null.
Connection* follow(int fd);

void before_connect(Connection& connection, int fd, const Endpoint& peer);
/// The handshake is done or under way.
void after_connect(Connection& connection, int fd);
void before_listen(Connection& listener, int fd);
void accepted(int fd);

/// The kernel has taken the program's setsockopt call; the policy has the last word.
void option_was_set(Connection& connection, int fd, int level, int name, const void* data, socklen_t length);

/// Puts a decision of `auto` into force.
void decided(Connection& connection, int fd, Key key, std::string_view evidence);

void rearm_quickack(const Connection& connection, int fd);

}  // namespace nagle::govern
