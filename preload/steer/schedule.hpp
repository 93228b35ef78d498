// Steps each steered connection by the clock. A program that waits in one long write makes no call in which to do it,
// so the library's thread does. The program's own calls stand in while that thread cannot run.
//
// `max_delay` has nothing to do until a connection is busy. Until then, and again once it has gone quiet, the
// connection rests: its reads and writes are only counted, and it needs no step and no thread.
//
// `idle_timeout` is kept by the same steps, and never rests.
#pragma once

#include "runtime/thread.hpp"
#include "socket/socket.hpp"

namespace nagle::steer {

/// `max_rate` steers nothing, but is watched for a connection on which it has no effect.
inline bool wants(const Settings& policy) { return policy.needs_watching() || policy.limits(Key::max_rate); }

/// The size of a call that may move any amount before it returns.
inline constexpr std::size_t kAnyAmount = SIZE_MAX;

/// Whether the thread must start as the connection opens, and cannot be left to a later read or write.
bool needs_thread_at_once(const Socket& socket);
/// The connection is new.
void opened(Socket& socket, int fd);
/// The program is about to move so many bytes, or has just done so. Call it only if the policy wants() that.
void attend(Socket& socket, int fd, std::size_t bytes = kAnyAmount);
/// The program has set a pacing rate of its own, in place of the steered one.
void rate_was_set(Socket& socket, int fd);
/// The connection has a new policy in place of `before`. Another thread may close it meanwhile, so it is known by
/// its `identity`. Call it on the spare stack.
void policy_changed(Socket& socket, int fd, std::uint64_t identity, const Settings& before);
/// Data may now move where no hook sees it, so the connection cannot rest.
void lost_sight(Socket& socket, int fd);

/// The descriptor through which the socket is being steered; -1 if this process does not steer it.
int descriptor_of(const Socket& socket);
/// That descriptor is about to be closed. `other` is a duplicate, or -1 if the steering ends.
void closing(Socket& socket, int other);

/// Whether this process has ever steered a socket.
bool any();
/// The thread has stopped for a while. Until the program's next call, only harmless ceilings stay.
void pause();
/// The thread may run again. If it cannot, this is a pause().
void resume(thread::Caller caller);
/// The parent's sockets become this process's only when it uses them.
void restart_in_child();

}  // namespace nagle::steer
