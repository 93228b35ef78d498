#include "coalesce/release.hpp"

#include <linux/sockios.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include "coalesce/pool.hpp"
#include "coalesce/writing.hpp"
#include "runtime/log.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "socket/ledger.hpp"
#include "socket/table.hpp"
#include "sys/kernel.hpp"

namespace nagle::coalesce {
namespace {

using namespace std::chrono_literals;

/// How long settling waits for another thread's copy. It never ends if a signal handler jumped out of it.
constexpr Duration kCopyPatience = 100ms;

/// It looks again soon even if the kernel does not call the socket writable: that takes a third of the buffer.
long await_room(int fd) {
  pollfd entry{fd, POLLOUT, 0};
  KernelSpan limit{fd != Hold::kNone ? Duration{10ms} : 50us};
  return kernel::call(SYS_ppoll, &entry, 1, &limit, nullptr, 0);
}

/// Whether the unsent bytes could have left by now, had the library not held them. Nagle's algorithm holds only what
/// both windows have room for, and that then waits for pacing alone. Coalescing also forgoes the first round trips.
bool is_late_through_us(const Settings& settings, int fd) {
  const std::size_t unsent = unsent_bytes(fd);
  const auto info = kernel::get_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO);
  if (unsent == 0 || !info || info->tcpi_retransmits != 0 || TcpState{info->tcpi_state} == TcpState::closed)
    return false;
  if (static_cast<std::uint32_t>(kernel::queued(fd, SIOCOUTQ)) > info->tcpi_snd_wnd) return false;
  if (settings.coalesce() != Coalesce::off) return unsent <= settings.coalesce_size();
  return unsent <= info->tcpi_snd_mss && info->tcpi_unacked < info->tcpi_snd_cwnd;
}

/// Unlike settle, it takes the lock even if nothing seems held. That waits out a hold that is just beginning.
void settle_surely(Connection& connection) {
  Holder(connection).release();
  settle(connection);
}

void note_sharing(Connection& connection, int fd, std::string_view reason) {
  if (connection.coalescing() != Coalesce::buffer || connection.role == Role::listener) return;
  ledger::note(connection, fd, Message::of("coalesce: cork in place of buffer, because ", reason));
}

}  // namespace

bool thread_has_held_bytes() {
  const std::uint32_t bit = writer_bit;
  if (bit == 0) return false;
  for (pool::Cursor cursor; const Connection* connection = cursor.next();) {
    if ((connection->hold.writers & bit) != 0) return true;
  }
  writer_bit = 0;
  return false;
}

void release_for_wait(Connection* awaited) {
  const std::uint32_t bit = std::exchange(writer_bit, 0);
  for (pool::Cursor cursor; Connection* connection = cursor.next();) {
    if (connection == awaited || (connection->hold.writers & bit) != 0) Holder(*connection).release();
  }
}

int drain(Connection& connection, int fd, int flags) {
  if (!connection.hold.active() || Holder(connection).release() == Sent::all) return 0;
  if ((flags & MSG_DONTWAIT) != 0 || !would_block(fd)) return EAGAIN;
  const auto timeout = send_timeout(fd);
  const Time limit = timeout ? now() + *timeout : Time::max();
  do {
    pthread_testcancel();
    if (now() >= limit) return EAGAIN;
    if (await_room(fd) == -EINTR && (timeout || !handlers_restart_calls())) return EINTR;
  } while (Holder(connection).release() == Sent::stuck);
  return 0;
}

void hasten(Connection& connection) {
  if (connection.hold.active()) Holder(connection).release();
}

void hasten_all() {
  for (pool::Cursor cursor; Connection* connection = cursor.next();) hasten(*connection);
}

void settle(Connection& connection) {
  if (!connection.hold.active()) return;
  for (const Time began = now();;) {
    int fd = Hold::kNone;  // with which await_room is a pause
    {
      Holder holder(connection);
      if (holder.release() == Sent::stuck) {
        if (now() - std::max(began, connection.hold.last_progress) > kPatience) holder.abandon(ETIMEDOUT);
        fd = connection.hold.fd;
      } else if (!holder.rival_may_be_copying() || now() - began > kCopyPatience) {
        return;
      }
    }
    await_room(fd);
  }
}

void settle_all() {
  for (pool::Cursor cursor; Connection* connection = cursor.next();) settle_surely(*connection);
}

void stop_buffering(Connection& connection) {
  connection.era = 0;
  // A cork goes too: the socket's next owner would take it for the program's.
  if (connection.follows_traffic()) settle_surely(connection);
}

void share(Connection& connection, int fd, std::string_view reason) {
  const bool was_own = connection.era == records::era;
  stop_buffering(connection);
  if (was_own) note_sharing(connection, fd, reason);
}

void share_all(std::string_view reason) {
  const std::uint32_t ended = records::era++;
  if (ended == UINT32_MAX) ++records::era;
  settle_all();
  if (process::sandboxed || !log::enabled()) return;
  table::for_each_connection([&](Connection& connection, int fd) {
    if (connection.era == ended) note_sharing(connection, fd, reason);
  });
}

bool may_delay(const Connection& connection) {
  const Settings& settings = connection.policy();
  return connection.role == Role::connected &&
         (settings.is_on(Key::nagle) || settings.adaptive || settings.coalesce() != Coalesce::off);
}

int finish(Connection& connection, int fd, Time limit) {
  settle(connection);
  if (may_delay(connection) && !connection.own_cork && unsent_bytes(fd) != 0) {
    {
      const Section section(connection.lock);
      push(fd);
    }
    // Closing with unread input resets the connection, and that discards whatever is still unsent.
    FutexWord never{0};
    while (unread_bytes(fd) != 0 && is_late_through_us(connection.policy(), fd) && now() < limit)
      futex_wait(never, 0, 200us);
  }
  return take_error(connection);
}

}  // namespace nagle::coalesce
