// Whether a program goes on reading while it waits to write. Only then is a short unsent queue safe: two ends that each
// write before they read get by on the kernel's buffers alone.
#pragma once

#include <poll.h>
#include <sys/select.h>

#include "runtime/relaxed.hpp"

namespace nagle::adapt {

/// Whether `auto` has ever looked at a connection of this process.
inline constinit Relaxed<bool> in_use;

/// Not const, since glibc declares the array write-only, and gcc would call it uninitialised.
void note_poll(pollfd* entries, nfds_t count);
void note_select(int count, const fd_set* in, const fd_set* out);

[[gnu::always_inline]] inline void before_poll(pollfd* entries, nfds_t count) {
  if (in_use) [[unlikely]]
    note_poll(entries, count);
}

[[gnu::always_inline]] inline void before_select(int count, const fd_set* in, const fd_set* out) {
  if (in_use) [[unlikely]]
    note_select(count, in, out);
}

}  // namespace nagle::adapt
