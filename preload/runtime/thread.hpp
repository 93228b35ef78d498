// The library's one thread. Only coalescing, steering and `idle_timeout` ask for it, and it ends once they have no more
// use for it.
//
// pthread_create calls malloc, so the thread must not start in a signal handler, which may have interrupted malloc. It
// therefore starts when a connection that needs it opens, and stays while one is open. A read or a write starts it only
// where the signal mask proves that no handler is running.
#pragma once

#include <cstdint>

#include "sys/clock.hpp"

namespace nagle::thread {

/// Does what is due, and returns when it next wants to run, or Time::max().
using Chore = Time (*)();
enum class Job : std::uint8_t { deadlines, steering };

/// What the calling thread is in the middle of.
enum class Caller : std::uint8_t {
  allocates,  ///< a call that uses malloc itself, such as fork
  sets_up,    ///< one that handlers hardly ever make, such as connect
  anything,
};

/// Counts the open connections that need the thread. The first starts it.
void add_user(Caller caller);
void remove_user();
/// Starts it again after stop(), if it has a user.
void restart(Caller caller);

/// Has the thread run the job's chore by `due`. False if no thread can be had now.
[[nodiscard]] bool run_by(Job job, Chore chore, Time due, Caller caller = Caller::anything);
/// The same for a chore that it already has.
void wake_by(Time due);

/// While the thread exists for other reasons, it also calls this five times a second or more, before its chores.
void set_routine(void (*routine)());
bool exists();

/// Whether run_by is worth trying.
bool is_available(Time time);
/// False once the caller has changed its user past the hooks. The thread then ends when it runs out of work.
bool has_callers_user();
/// Whether it may be given work that has no end. Otherwise it would outlast the program's own threads, or keep a user
/// that the program has dropped.
bool may_stay();
/// A low RLIMIT_NPROC was set for the program's own needs, and the thread would count against it.
bool nproc_limit_allows_thread();
void main_thread_ends();

/// Until this thread's matching resume(), it takes no work and does not start.
void suspend();
void resume();
bool is_suspended();
/// The same for good, in this process and its children.
void disable();
/// Returns once the kernel no longer counts the thread. Call it while suspended.
void stop();

void restart_in_child();

}  // namespace nagle::thread
