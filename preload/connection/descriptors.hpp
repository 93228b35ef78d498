// What happens to descriptors, whichever call the program spells it with.
#pragma once

#include <sys/socket.h>

#include <string_view>

#include "connection/real_call.hpp"

namespace nagle {

/// A call has returned `fd` for a file that the library does not know. Whatever had the number before was closed
/// unseen. Returns `fd`.
int opened(int fd);

/// Returns the error of a deferred send that closing must report, or 0.
[[nodiscard]] int closing(int fd);
void closing_range(unsigned first, unsigned last);

/// The descriptor is gone even if this fails, as with close itself.
int close_with(int fd, Call call);

/// Returns `copy`.
int duplicated(int fd, int copy);

/// dup2, which silently closes its target.
int duplicate_onto(int fd, int target, Call call);
int close_range_with(unsigned first, unsigned last, unsigned flags, Call call);

/// fdopen has put a FILE on it.
void opened_stream(int fd, bool reads, bool writes);
/// aio_write is given it.
void writes_asynchronously(int fd);

/// Another program is to use it, which cannot know what this one asked of the socket.
void handing_over(int fd, std::string_view reason);

/// Descriptors that travel in a message's SCM_RIGHTS.
void sending_descriptors(const msghdr& message);
void received_descriptors(const msghdr& message);

}  // namespace nagle
