// The occasions, other than size and time, on which pending writes must leave.
#pragma once

#include <chrono>

#include "coalesce/pending.hpp"

namespace nagle::coalesce {

/// How long a call that cannot report a full socket waits for a peer that takes nothing.
inline constexpr std::chrono::seconds kFlushTimeout{10};

/// Whether bytes that this thread wrote are still pending. It makes no system call.
bool thread_has_pending();

/// The thread is about to wait: flushes its own writes, and any of `awaited`. Stuck bytes are left to the deadline.
void flush_before_wait(PendingWrites* awaited = nullptr);

/// Before a call that sends: waits for room as that call would, given its `flags`. Returns 0 or its error number.
int flush_before_send(PendingWrites& pending, int fd, int flags);

/// Sends what can be sent without waiting.
void try_flush(PendingWrites& pending);
void try_flush_all();

/// Before any other call that depends on order. If the peer takes nothing for kFlushTimeout, the connection is reset
/// and the program's next call on it fails with ETIMEDOUT.
void flush_or_reset(PendingWrites& pending);
/// The same, after a change to what Socket::sees_every_write says. It also waits for a batch that is just beginning.
void end_batch(PendingWrites& pending);
void end_all_batches();

/// Whether the policy can make bytes leave later than the program meant them to.
bool may_delay(const PendingWrites& pending);

/// How long a close, or an exit in all, waits for a tail that a reset would discard.
inline constexpr std::chrono::milliseconds kTailTimeout{200};

/// Before the socket is closed: sends what is pending and pushes what Nagle's algorithm holds. Returns the error of a
/// deferred send that the program has not heard of, or 0.
int flush_before_close(PendingWrites& pending, int fd, Time limit);

}  // namespace nagle::coalesce
