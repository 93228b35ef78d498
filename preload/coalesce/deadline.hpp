// The library's one thread, which flushes each batch when its time is up. It ends when there has been none for a while.
#pragma once

#include "coalesce/pending.hpp"

namespace nagle::coalesce::deadline {

/// Makes sure that the batch will be flushed in time. False if no thread can be had now.
[[nodiscard]] bool watch(const PendingWrites& pending);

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
