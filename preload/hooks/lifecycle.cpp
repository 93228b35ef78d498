#include "hooks/lifecycle.hpp"

#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "coalesce/deadline.hpp"
#include "coalesce/pool.hpp"
#include "runtime/process.hpp"
#include "socket/ledger.hpp"
#include "sys/errno.hpp"
#include "sys/kernel.hpp"

// What pthread_atfork calls. Its last argument serves only a library that can be unloaded.
extern "C" int __register_atfork(void (*)(), void (*)(), void (*)(), void*);  // NOLINT(bugprone-reserved-identifier)

namespace nagle::hooks {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_forking = false;

void before_fork() {
  before_child();
  is_forking = true;
}

void restart_in_child() {
  process::restart_in_child();
  coalesce::deadline::restart_in_child();
  coalesce::pool::restart_in_child();
  coalesce::restart_writers_in_child();
  records::restart_in_child();
}

void finish_connections() {
  if (!records::any) return;
  const Time limit = now() + coalesce::kTailPatience;
  table::for_each_connection([limit](Connection& connection, int fd) {
    static_cast<void>(coalesce::finish(connection, fd, limit));
    ledger::report(connection, fd, ledger::Moment::end);
  });
}

/// liburing makes its system calls in assembly, so it shows only by being loaded.
bool links_liburing() {
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    const std::string_view path = object->l_name;
    if (begins_with(skip(path, path.rfind('/') + 1), "liburing")) return true;
  }
  return false;
}

[[gnu::constructor]] void load() {
  process::start();
  __register_atfork(
      before_fork, [] { is_forking = false; }, catch_up_with_fork, nullptr);
  if (links_liburing()) records::has_side_door = true;
  // A program under inetd may use its connection through stdio alone.
  const KeepErrno keep;
  for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; ++fd) {
    struct stat64 status {};
    if (fstat64(fd, &status) == 0 && S_ISSOCK(status.st_mode)) govern::examine(fd);
  }
}

[[gnu::destructor]] void unload() {
  if (!records::any || !process::may_act()) return;
  // exit flushes stdio after this, too late for the last push. glibc's fcloseall is that very step, and closes nothing.
  bool through_stdio = false;
  table::for_each_connection([&](const Connection& connection, int fd) {
    through_stdio |= coalesce::may_delay(connection) && (fd == STDOUT_FILENO || connection.has_stream);
  });
  if (through_stdio) fcloseall();
  before_exit();
  // Later destructors may write too. Where nobody else has the socket, nothing needs Nagle's algorithm any more.
  table::for_each_connection([](const Connection& connection, int fd) {
    if (connection.policy().is_on(Key::nagle) && connection.era == records::era && coalesce::may_delay(connection)) {
      kernel::set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    }
  });
}

}  // namespace

void before_child() { coalesce::share_all("a child process has it too"); }

void catch_up_with_fork() {
  if (!is_forking || (!process::sandboxed && process::may_act())) return;
  is_forking = false;
  restart_in_child();
}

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

void before_signal() { coalesce::hasten_all(); }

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
