// The process that the library lives in.
#pragma once

#include <string_view>

#include "policy/layers.hpp"
#include "runtime/lock.hpp"
#include "runtime/relaxed.hpp"

namespace nagle::process {

/// What the process was started with. Every text ends in a NUL, and an empty one is unset.
struct Start {
  Sources sources{.system_directory = {}};
  std::string_view log;  ///< `stderr`, or an absolute path
  std::string_view log_as_given;
  std::string_view report;
  std::string_view shares;
  std::string_view warnings;
  std::string_view program;
  std::string_view invoked_as;
};

/// Copied once, as early as possible: hosts clear their environment, overwrite argv and change directory.
const Start& start();

/// Guards what is set up once or seldom: the policy and resolved names. No I/O call takes it.
inline constinit Lock lock;

/// Set once the host has entered a seccomp filter, which may kill it for any system call that it did not plan.
inline constinit Relaxed<bool> sandboxed;

int id();

/// Whether the library may make system calls of its own and record what it learns. Not in a sandbox, and not in the
/// child of a vfork, which has its own descriptors but its parent's memory.
bool may_act();

void restart_in_child();

}  // namespace nagle::process
