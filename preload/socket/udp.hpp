// The keys `udp_rcvbuf` and `udp_sndbuf`. A UDP socket has no record: the kernel is asked what the rules need to know.
#pragma once

#include <sys/socket.h>

namespace nagle::udp {

/// Applies the policy to a socket that has been made, bound, connected or first met.
void govern(int fd);

/// The kernel has taken the program's setsockopt call.
void option_was_set(int fd, int level, int name);
/// Puts the program's own size, if it set one, in place of the `length` bytes that getsockopt gave.
void recall(int fd, int level, int name, void* data, socklen_t length);

}  // namespace nagle::udp
