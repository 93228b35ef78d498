// A program's own setsockopt and getsockopt.
#pragma once

#include <sys/socket.h>

#include "connection/real_call.hpp"

namespace nagle {

/// The kernel judges the program's call, and the policy then has the last word.
int set_option_with(int fd, int level, int name, const void* data, socklen_t length, Call call);
/// It gives what the program set, hides the library's cork, and reports the error of a deferred send.
int get_option_with(int fd, int level, int name, void* data, const socklen_t* length, Call call);

/// A program that asks what is still queued must not be told "nothing" while writes are pending.
void before_ioctl(int fd, unsigned long request);

}  // namespace nagle
