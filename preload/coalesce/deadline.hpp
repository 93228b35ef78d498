// The one thread, which sends what is held when its time is up. It ends itself when nothing has been held for a while.
#pragma once

#include "socket/connection.hpp"

namespace nagle::coalesce::deadline {

/// Makes sure that the connection's hold will be released in time. False if no thread can be had now.
[[nodiscard]] bool watch(const Connection& connection);

/// A hold that is being watched has an earlier deadline now.
void look_by(Time due);

/// Whether holds may begin at all.
bool is_available(Time time);

/// Until the matching resume(), no hold begins. Release those that exist afterwards.
void suspend();
void resume();
/// Returns once the kernel no longer counts the thread. Call it while suspended.
void stop();

void restart_in_child();

}  // namespace nagle::coalesce::deadline
