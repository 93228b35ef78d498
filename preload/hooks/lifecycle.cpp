#include "hooks/lifecycle.hpp"

#include <link.h>
#include <pthread.h>
#include <stdio_ext.h>
#include <unistd.h>

#include "base/errno.hpp"
#include "coalesce/deadline.hpp"
#include "coalesce/pool.hpp"
#include "socket/ledger.hpp"
#include "socket/process.hpp"

namespace nagle::hooks {
namespace {

void restart_in_child() {
  process::restart_in_child();
  coalesce::deadline::restart_in_child();
  coalesce::pool::restart_in_child();
  records::restart_in_child();
}

void finish_connections() {
  table::for_each_connection([](Connection& connection, int fd) {
    static_cast<void>(coalesce::finish(connection, fd));
    ledger::report(connection, fd, ledger::Moment::end);
  });
}

/// liburing makes its system calls in assembly, so it shows only by being loaded.
bool links_liburing() {
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    if (base_name(object->l_name).starts_with("liburing")) return true;
  }
  return false;
}

[[gnu::constructor]] void load() {
  process::start();
  pthread_atfork(before_child, nullptr, restart_in_child);
  if (links_liburing()) records::has_side_door = true;
  // A program under inetd may use its connection through stdio alone.
  govern::examine(STDIN_FILENO);
  govern::examine(STDOUT_FILENO);
}

[[gnu::destructor]] void unload() {
  // libc would flush stdout after this, too late for the last push.
  if (table::peek(STDOUT_FILENO).connection() != nullptr && !process::sandboxed && ftrylockfile(stdout) == 0) {
    if (__fpending(stdout) != 0) fflush_unlocked(stdout);
    funlockfile(stdout);
  }
  before_exit();
}

}  // namespace

void before_child() { coalesce::share_all("a child process has it too"); }

void restart_in_bare_child() {
  restart_in_child();
  coalesce::deadline::suspend();
}

int exec_with(Call call) {
  if (!process::may_act()) {
    before_child();
    return static_cast<int>(call());
  }
  before_exit();
  const ssize_t result = call();
  coalesce::deadline::resume();
  return static_cast<int>(result);
}

void before_exit() {
  if (!process::may_act()) return coalesce::settle_all();
  // Other threads, and later destructors, may still write.
  coalesce::deadline::suspend();
  coalesce::settle_all();
  finish_connections();
}

void before_signal() { coalesce::settle_all(); }

void opened_side_door() {
  if (!records::has_side_door.exchange(true)) coalesce::share_all("the process uses asynchronous I/O");
}

long call_alone(Call call) {
  if (!process::may_act()) return call();
  coalesce::deadline::suspend();
  coalesce::settle_all();
  coalesce::deadline::stop();
  const long result = call();
  coalesce::deadline::resume();
  return result;
}

long enter_sandbox(Call call) {
  if (!process::may_act()) return call();
  return call_alone([call] {
    process::sandboxed = true;
    const ssize_t result = call();
    // Programs probe for seccomp with calls that are meant to fail.
    process::sandboxed = result >= 0;
    if (result >= 0) coalesce::deadline::suspend();
    return result;
  });
}

long call_prctl(int operation, Call call) {
  switch (operation) {
    case PR_SET_SECCOMP: return enter_sandbox(call);
    // glibc aborts if a later setuid works in one thread and fails in another.
    case PR_SET_KEEPCAPS:
    case PR_SET_SECUREBITS:
    case PR_CAPBSET_DROP:
    case PR_SET_NO_NEW_PRIVS: return call_alone(call);
    default: return call();
  }
}

}  // namespace nagle::hooks
