// What poll, select and epoll go through. Before a thread waits, it sends what its peers may be waiting for.
#pragma once

#include <poll.h>
#include <sys/select.h>

#include <optional>

#include "auto/sampler.hpp"
#include "auto/turn.hpp"
#include "coalesce/writers.hpp"
#include "sys/function_ref.hpp"

namespace nagle {

/// Makes the real call with this timeout, or with the program's own.
using WaitCall = FunctionRef<int(std::optional<Duration>)>;

inline constexpr Duration kForever = Duration::max();

/// Whether a wait has nothing to do but pass.
[[gnu::always_inline]] inline bool passes_epoll() {
  return !coalesce::Writers::thread_may_have_pending() && adaptive::turn.is_clear();
}
[[gnu::always_inline]] inline bool passes_poll() { return passes_epoll() && !adaptive::Sampler::any_backlog(); }

/// Sends what the peer of the thread's unfinished connection may be waiting for.
void finish_turn();

// `timeout` is the program's: 0 also if it is out of range, which is for the kernel to judge.

/// `entries` is not const, since glibc declares the array write-only, and gcc would call it uninitialised.
int poll_followed(pollfd* entries, nfds_t count, Duration timeout, WaitCall call);
int select_followed(int count, std::array<fd_set*, 3> sets, Duration timeout, WaitCall call);
int epoll_followed(Duration timeout, WaitCall call);

}  // namespace nagle
