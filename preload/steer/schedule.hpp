// Steps each steered connection by the clock. A program that waits in one long write makes no call in which to do it,
// so the library's thread does. The program's own calls stand in while that thread cannot run.
#pragma once

#include "runtime/thread.hpp"
#include "socket/socket.hpp"

namespace nagle::steer {

/// `max_rate` steers nothing, but is watched for a connection on which it has no effect.
inline bool wants(const Settings& policy) { return policy.steers() || policy.limits(Key::max_rate); }

/// The connection is new, or the program is reading or writing. Call it only if its policy wants() that.
void attend(Socket& socket, int fd);
/// The program has set a pacing rate of its own, in place of the steered one.
void rate_was_set(Socket& socket);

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
