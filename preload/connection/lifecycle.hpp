// What happens to the process, whichever call the program spells it with.
#pragma once

#include <sys/prctl.h>

#include "connection/real_call.hpp"

namespace nagle {

/// For calls that make a child process.
int spawn_with(Call call);
/// For fork itself, whose handlers do most of the work.
int fork_with(Call call);
/// For a call that makes a child and returns only when that has ended. Other threads may coalesce meanwhile.
int await_child_with(Call call);
/// Resets the library in the child of a fork, once. The fork handler of another library may reach a hook before ours.
void catch_up_with_fork();
/// In a child made without fork's handlers. It must not start a thread, since malloc's locks may be held for ever.
void restart_in_bare_child();

int exec_with(Call call);
void before_exit();
/// A signal that the program sends may end it.
void before_signal();

/// For calls that fail in a process with two threads, or that would leave the second with what the first gives up.
long call_alone(Call call);
long unshare_with(long flags, Call call);
/// For calls that may install a seccomp filter.
long enter_sandbox(Call call);
long call_prctl(int operation, unsigned long first, unsigned long second, Call call);
/// The config files may be out of reach afterwards.
void before_new_root();

}  // namespace nagle
