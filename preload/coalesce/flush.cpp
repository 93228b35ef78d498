#include "coalesce/flush.hpp"

#include <poll.h>
#include <pthread.h>

#include "coalesce/pool.hpp"
#include "runtime/probe.hpp"
#include "sys/kernel.hpp"

namespace nagle::coalesce {
namespace {

using namespace std::chrono_literals;

/// How long a flush waits for another thread's copy, which never ends if a signal handler jumped out of it.
constexpr Duration kCopyTimeout = 100ms;

/// It returns soon even if the kernel does not call the socket writable, which takes a third of the buffer. With no
/// descriptor it is a short pause.
long await_room(int fd) {
  pollfd entry{fd, POLLOUT, 0};
  KernelSpan limit{fd != PendingWrites::kNone ? Duration{10ms} : 50us};
  return kernel::call(SYS_ppoll, &entry, 1, &limit, nullptr, 0);
}

/// Whether the unsent bytes could have left by now, had the library not held them. Nagle's algorithm holds only what
/// both windows have room for, and that then waits for pacing alone. Coalescing also forgoes the first round trips.
bool library_delayed_tail(const PendingWrites& pending, int fd) {
  const std::size_t unsent = unsent_bytes(fd);
  const auto info = kernel::get_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO);
  if (unsent == 0 || !info || info->tcpi_retransmits != 0 || TcpState{info->tcpi_state} == TcpState::closed)
    return false;
  if (unacknowledged_bytes(fd) > info->tcpi_snd_wnd) return false;
  if (pending.was_enabled()) return unsent <= pending.socket().policy().coalesce_size();
  return unsent <= info->tcpi_snd_mss && info->tcpi_unacked < info->tcpi_snd_cwnd;
}

}  // namespace

bool thread_has_pending() {
  if (!Writers::thread_may_have_pending()) return false;
  for (pool::Cursor cursor; const PendingWrites* pending = cursor.next();) {
    if (pending->has_bytes_of_this_thread()) return true;
  }
  Writers::thread_has_none_pending();
  return false;
}

void flush_before_wait(PendingWrites* awaited) {
  for (pool::Cursor cursor; PendingWrites* pending = cursor.next();) {
    if (pending == awaited || pending->has_bytes_of_this_thread()) PendingGuard(*pending).flush();
  }
  Writers::thread_has_none_pending();
}

int flush_before_send(PendingWrites& pending, int fd, int flags) {
  if (!pending.active() || PendingGuard(pending).flush() == Sent::all) return 0;
  if ((flags & MSG_DONTWAIT) != 0 || !would_block(fd)) return EAGAIN;
  const auto timeout = send_timeout(fd);
  const Time limit = timeout ? now() + *timeout : Time::max();
  do {
    pthread_testcancel();
    if (now() >= limit) return EAGAIN;
    if (await_room(fd) == -EINTR && (timeout || !handlers_restart_calls())) return EINTR;
  } while (PendingGuard(pending).flush() == Sent::stuck);
  return 0;
}

void try_flush(PendingWrites& pending) {
  if (pending.active()) PendingGuard(pending).flush();
}

void try_flush_all() {
  for (pool::Cursor cursor; PendingWrites* pending = cursor.next();) try_flush(*pending);
}

void flush_or_reset(PendingWrites& pending) {
  if (pending.active()) end_batch(pending);
}

void end_batch(PendingWrites& pending) {
  if (!pending.was_enabled()) return;
  for (const Time began = now();;) {
    int stuck_fd = PendingWrites::kNone;
    {
      PendingGuard guard(pending);
      if (guard.flush() == Sent::stuck) {
        if (now() - std::max(began, guard.last_progress()) > kFlushTimeout) guard.abandon(ETIMEDOUT);
        stuck_fd = guard.fd();
      } else if (!guard.rival_may_be_copying()) {
        return;
      } else if (now() - began > kCopyTimeout) {
        return guard.give_up_on_copy();
      }
    }
    await_room(stuck_fd);
  }
}

void end_all_batches() {
  for (pool::Cursor cursor; PendingWrites* pending = cursor.next();) end_batch(*pending);
}

bool may_delay(const PendingWrites& pending) {
  const Socket& socket = pending.socket();
  return socket.role() == Role::connected &&
         (pending.was_enabled() || socket.policy().is_on(Key::nagle) || socket.has(Fact::joined));
}

int flush_before_close(PendingWrites& pending, int fd, Time limit) {
  flush_or_reset(pending);
  Socket& socket = pending.socket();
  if (may_delay(pending) && !socket.has(Fact::own_cork) && unsent_bytes(fd) != 0) {
    {
      const LockGuard guard(socket.lock());
      socket.push(fd);
    }
    // Closing with unread input resets the connection, and that discards whatever is still unsent.
    FutexWord never{0};
    while (unread_bytes(fd) != 0 && library_delayed_tail(pending, fd) && now() < limit) futex_wait(never, 0, 200us);
  }
  return pending.take_error();
}

}  // namespace nagle::coalesce
