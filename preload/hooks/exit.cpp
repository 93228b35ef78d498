// The ways to end that run no destructor. exit itself runs the one in connection/lifecycle.cpp.
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "connection/lifecycle.hpp"
#include "runtime/real.hpp"

using namespace nagle;

NAGLE_HOOK void _exit(int status) {
  before_exit();
  REAL(_exit)(status);
  __builtin_unreachable();
}

NAGLE_HOOK void _Exit(int status) noexcept { _exit(status); }

NAGLE_HOOK void quick_exit(int status) noexcept {
  before_exit();
  REAL(quick_exit)(status);
  __builtin_unreachable();
}

NAGLE_HOOK void abort() noexcept {
  before_exit();
  REAL(abort)();
  __builtin_unreachable();
}

NAGLE_HOOK void __assert_fail(const char* test, const char* file, unsigned line, const char* function) noexcept {
  before_exit();
  REAL(__assert_fail)(test, file, line, function);
  __builtin_unreachable();
}

NAGLE_HOOK int raise(int signal) noexcept {
  before_signal();
  return REAL(raise)(signal);
}

NAGLE_HOOK int kill(pid_t process, int signal) noexcept {
  before_signal();
  return REAL(kill)(process, signal);
}

NAGLE_HOOK int killpg(pid_t group, int signal) noexcept {
  before_signal();
  return REAL(killpg)(group, signal);
}
