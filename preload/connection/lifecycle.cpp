#include "connection/lifecycle.hpp"

#include <link.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "coalesce/flush.hpp"
#include "coalesce/pool.hpp"
#include "connection/changes.hpp"
#include "connection/setup.hpp"
#include "connection/sharing.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"
#include "runtime/thread.hpp"
#include "socket/outgoing.hpp"
#include "socket/report.hpp"
#include "sys/errno.hpp"
#include "sys/kernel.hpp"

// What pthread_atfork calls. Its last argument serves only a library that can be unloaded.
extern "C" int __register_atfork(void (*)(), void (*)(), void (*)(), void*);  // NOLINT(bugprone-reserved-identifier)

namespace nagle {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_forking = false;

/// Whether another thread may have held a lock at the last fork.
constinit Relaxed<bool> had_threads;

/// The library's thread ends first, since it counts against RLIMIT_NPROC and the cgroup's limit as the child will.
void make_room_for_child() {
  had_threads = __libc_single_threaded == 0;
  if (had_threads && process::may_act()) thread::stop();
}

void before_spawn() {
  thread::suspend();
  const holders::ForkGuard guard;
  share_all();
  make_room_for_child();
}

void after_child() {
  // Another thread may have made a socket just before the child. It began no batch, as none can while suspended.
  if (had_threads) Socket::mark_all_shared();
  holders::ForkGuard::end();
  thread::resume();
}

/// The library's thread has been stopped, and may run again.
void bring_thread_back(thread::Caller caller) {
  thread::restart(caller);
  steer::resume(caller);
}

void before_fork() {
  thread::suspend();
  share_all_with_fork(holders::ForkGuard{});
  make_room_for_child();
  is_forking = true;
}

void after_fork_in_parent() {
  is_forking = false;
  after_child();
}

/// The main thread has a value under this key, so the key's destructor runs however that thread ends by itself.
constinit std::optional<pthread_key_t> main_thread_key;

void mark_main_thread() {
  if (main_thread_key) pthread_setspecific(*main_thread_key, &main_thread_key);
}

void main_thread_ends(void* /*unused*/) {
  if (!process::may_act()) return;
  thread::main_thread_ends();
  steer::pause();
}

void restart_in_child() {
  process::restart_in_child();
  Socket::mark_all_shared();
  holders::restart_in_child();
  Socket::indexes().restart_in_child();
  thread::restart_in_child();
  coalesce::pool::restart_in_child();
  coalesce::OwnerThread::restart_in_child();
  steer::restart_in_child();
  changes::restart_in_child();
  if (had_threads) Connection::restart_all_in_child();
}

/// False spares a fork's child, at its exec, a walk over every record.
bool any_may_need_finishing() {
  if (!Connection::any()) return false;
  const Settings* policy = rules::uniform();
  return policy == nullptr || rules::has_changed() || policy->is_on(Key::nagle) || report::enabled() ||
         adaptive::Joiner::any() || coalesce::PendingWrites::any_was_enabled() || adaptive::Sampler::any_backlog() ||
         adaptive::Sampler::any_ceiling() || steer::any();
}

void finish_connections() {
  if (!any_may_need_finishing()) return;
  const Time limit = now() + coalesce::kTailTimeout;
  table::for_each_connection([limit](Connection& connection, int fd) {
    static_cast<void>(coalesce::flush_before_close(connection.pending, fd, limit));
    steer::closing(connection.socket, -1);
    report::publish(connection.socket, fd, report::Moment::end);
    connection.let_go(fd, "the program ends");
    connection.lift_ceiling(fd);
  });
}

/// liburing makes its system calls in assembly, so it shows only by being loaded.
bool links_liburing() {
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    const std::string_view path = object->l_name;
    // Not base_name: its code lies in a page that starting would otherwise not touch.
    if (begins_with(skip(path, path.rfind('/') + 1), "liburing")) return true;
  }
  return false;
}

[[gnu::constructor]] void load() {
  process::start();
  __register_atfork(before_fork, after_fork_in_parent, catch_up_with_fork, nullptr);
  if (pthread_key_t key{}; pthread_key_create(&key, main_thread_ends) == 0) main_thread_key = key;
  mark_main_thread();
  if (links_liburing()) Socket::async_io() = true;
  // A program under inetd may use its connection through stdio alone.
  const KeepErrno keep;
  for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; ++fd) {
    struct stat64 status {};
    if (fstat64(fd, &status) == 0 && S_ISSOCK(status.st_mode)) examine(fd);
  }
}

[[gnu::destructor]] void unload() {
  if (!Connection::any() || !process::may_act()) return;
  // exit flushes stdio after this, too late for the last push. glibc's fcloseall is that very step, and closes nothing.
  bool through_stdio = false;
  table::for_each_connection([&](const Connection& connection, int /*fd*/) {
    through_stdio |= coalesce::may_delay(connection.pending) && connection.socket.has(Fact::stream_writes);
  });
  if (through_stdio) fcloseall();
  before_exit();
  // Later destructors may write too. Where nobody else has the socket, nothing needs Nagle's algorithm any more.
  table::for_each_connection([](const Connection& connection, int fd) {
    if (connection.socket.policy().is_on(Key::nagle) && connection.socket.sees_every_write() &&
        coalesce::may_delay(connection.pending)) {
      kernel::set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    }
  });
}

}  // namespace

int spawn_with(Call call) {
  before_spawn();
  const auto result = static_cast<int>(call());
  after_child();
  bring_thread_back(thread::Caller::sets_up);
  return result;
}

int fork_with(Call call) {
  const auto child = static_cast<int>(call());
  // Not in a fork handler, where an allocator may still hold its locks. fork() has just taken malloc's locks, so we
  // did not interrupt malloc.
  if (child != 0) bring_thread_back(thread::Caller::allocates);
  return child;
}

int await_child_with(Call call) {
  before_spawn();
  after_child();
  steer::pause();
  const auto result = static_cast<int>(call());
  bring_thread_back(thread::Caller::allocates);
  return result;
}

void catch_up_with_fork() {
  if (!is_forking || (!process::sandboxed && process::may_act())) return;
  is_forking = false;
  restart_in_child();
  mark_main_thread();
  thread::resume();
}

void restart_in_bare_child() {
  restart_in_child();
  thread::disable();
}

int exec_with(Call call) {
  if (!process::may_act()) {
    share_all();
    return static_cast<int>(call());
  }
  before_exit();
  const ssize_t result = call();
  thread::resume();
  bring_thread_back(thread::Caller::sets_up);
  return static_cast<int>(result);
}

void before_exit() {
  if (!process::may_act()) return coalesce::end_all_batches();
  // Other threads, and later destructors, may still write.
  thread::suspend();
  coalesce::end_all_batches();
  hand_over_handshakes();
  finish_connections();
}

void before_signal() { coalesce::try_flush_all(); }

long call_alone(Call call) {
  if (!process::may_act()) return call();
  thread::suspend();
  coalesce::end_all_batches();
  thread::stop();
  const long result = call();
  thread::resume();
  bring_thread_back(thread::Caller::sets_up);
  return result;
}

// The library's thread would be left with the old table of descriptors, and would make some flags fail.
long unshare_with(long flags, Call call) {
  if ((flags & CLONE_FILES) != 0 && __libc_single_threaded == 0) holders::before_table_is_unshared();
  return call_alone(call);
}

long enter_sandbox(Call call) {
  if (!process::may_act()) return call();
  return call_alone([call] {
    // Nothing can be pushed or steered from inside a sandbox.
    let_go_of_all("the process enters a sandbox");
    table::for_each_connection([](Connection& connection, int /*fd*/) { steer::closing(connection.socket, -1); });
    outgoing::before_sandbox();
    process::sandboxed = true;
    const ssize_t result = call();
    process::sandboxed = result >= 0;
    if (result >= 0) thread::disable();
    return result;
  });
}

long call_prctl(int operation, unsigned long first, unsigned long second, Call call) {
  switch (operation) {
    // Programs probe for seccomp with a null filter.
    case PR_SET_SECCOMP: return first == SECCOMP_MODE_FILTER && second == 0 ? call() : enter_sandbox(call);
    // glibc aborts if a later setuid works in one thread and fails in another.
    case PR_SET_KEEPCAPS:
    case PR_SET_SECUREBITS:
    case PR_CAPBSET_DROP:
    case PR_CAP_AMBIENT:
    case PR_SET_NO_NEW_PRIVS: return call_alone(call);
    default: return call();
  }
}

void before_new_root() {
  if (process::may_act()) rules::uniform();
}

}  // namespace nagle
