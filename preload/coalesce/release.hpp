// The occasions, other than size and time, on which held bytes must leave.
#pragma once

#include <chrono>

#include "coalesce/holder.hpp"

namespace nagle::coalesce {

/// How long a call that cannot report a full socket waits for a peer that takes nothing.
inline constexpr std::chrono::seconds kPatience{10};

/// Whether bytes that this thread wrote are still held. It makes no system call.
bool thread_has_held_bytes();

/// The thread is about to wait. This never does: bytes that are stuck stay with the deadline thread.
void release_for_wait(Connection* awaited = nullptr);

/// Before a call that sends: waits for room as that call would, given its `flags`. Returns 0 or its error number.
int drain(Connection& connection, int fd, int flags);

/// Sends what can be sent without waiting.
void hasten(Connection& connection);
void hasten_all();

/// Before any other call that depends on order. If the peer takes nothing for kPatience, the connection is reset and
/// the program's next call on it fails with ETIMEDOUT.
void settle(Connection& connection);
void settle_all();

/// Settles, and from now on corks in place of buffering.
void stop_buffering(Connection& connection);
/// The same, since bytes may now reach the socket without passing a hook of this process.
void share(Connection& connection, int fd, std::string_view reason);
/// The same for every socket that exists.
void share_all(std::string_view reason);

/// Whether the policy can make bytes leave later than the program meant them to.
bool may_delay(const Connection& connection);

/// How long a close, or an exit in all, waits for a tail that a reset would discard.
inline constexpr std::chrono::milliseconds kTailPatience{200};

/// Before the socket is closed: sends what is held and pushes what Nagle's algorithm holds. Returns the error of a
/// deferred send that the program has not heard of, or 0.
int finish(Connection& connection, int fd, Time limit = now() + kTailPatience);

}  // namespace nagle::coalesce
