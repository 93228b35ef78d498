// The library's one thread, which flushes each batch when its time is up, and steers rates. It ends when it has had
// nothing to do for a while.
#pragma once

#include "coalesce/pending.hpp"

namespace nagle::coalesce::deadline {

/// Makes sure that the batch will be flushed in time. False if no thread can be had now.
[[nodiscard]] bool watch(const PendingWrites& pending);

/// False once the caller has changed its user past the hooks. It must then let the thread run out of work.
bool has_callers_user();

/// False under a low RLIMIT_NPROC. That was set for the program's own needs, and the thread would count against it.
bool is_welcome();

/// Does what is due, and returns when it next wants to run, or Time::max().
using Chore = Time (*)();
/// Has the thread run the process's one chore by `due`. False if no thread is welcome or can be had now. `usual` is as
/// for may_be_in_handler; with none, the caller is known to be free to allocate.
bool schedule(Chore chore, Time due, std::optional<SignalSet> usual);
/// The main thread is ending. A chore could keep this one running after all the others, and the process alive with it.
void end_chores();

/// A batch that is being watched has an earlier deadline now.
void wake_by(Time due);

/// Whether batches may begin at all.
bool is_available(Time time);

/// Until this thread's matching resume(), no batch begins. Flush those that exist afterwards.
void suspend();
void resume();
/// The same for good, in this process and its children.
void disable();
/// Returns once the kernel no longer counts the thread. Call it while suspended.
void stop();

void restart_in_child();

}  // namespace nagle::coalesce::deadline
