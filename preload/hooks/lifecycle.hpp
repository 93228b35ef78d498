// What happens to the process, whichever call the program spells it with.
#pragma once

#include <sys/prctl.h>

#include "hooks/traffic.hpp"

namespace nagle::hooks {

void before_child();
/// Resets the library in the child of a fork, once. The fork handler of another library may reach a hook before ours.
void catch_up_with_fork();
/// In a child made without fork's handlers. It must not start a thread, since malloc's locks may be held for ever.
void restart_in_bare_child();

int exec_with(Call call);
void before_exit();
/// A signal that the program sends may end it.
void before_signal();

/// The process has set up io_uring or asynchronous I/O.
void opened_side_door();

/// For calls that fail in a process with two threads, or that would leave the second with what the first gives up.
long call_alone(Call call);
/// For calls that may install a seccomp filter.
long enter_sandbox(Call call);
long call_prctl(int operation, Call call);

}  // namespace nagle::hooks
