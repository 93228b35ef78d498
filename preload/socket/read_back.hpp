// A program reads back what it set, whatever the policy has put in its place. Some check, and give up if it differs.
#pragma once

#include <sys/socket.h>

#include "socket/socket.hpp"

namespace nagle::read_back {

/// The kernel has just taken the program's value for this option, and a policy may replace it.
void remember(Socket& socket, int fd, int level, int name);
/// The kernel copies a listener's options to the sockets that it accepts.
void inherit(Socket& socket, const Socket& listener);
/// Puts the program's value, if it set one, in place of the `length` bytes that getsockopt gave.
void recall(Socket& socket, int level, int name, void* data, socklen_t length);

}  // namespace nagle::read_back
