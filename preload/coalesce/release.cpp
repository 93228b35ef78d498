#include "coalesce/release.hpp"

#include <poll.h>
#include <pthread.h>

#include "base/kernel.hpp"
#include "coalesce/pool.hpp"
#include "coalesce/writing.hpp"
#include "socket/ledger.hpp"
#include "socket/log.hpp"
#include "socket/probe.hpp"
#include "socket/process.hpp"
#include "socket/table.hpp"

namespace nagle::coalesce {
namespace {

using namespace std::chrono_literals;

/// It looks again soon even if the kernel does not call the socket writable: that takes a third of the buffer.
long await_room(int fd) {
  pollfd entry{fd, POLLOUT, 0};
  KernelSpan limit{10ms};
  return kernel::call(SYS_ppoll, &entry, 1, &limit, nullptr, 0);
}

Time send_time_limit(int fd) {
  const auto timeout = kernel::get_option<std::array<long, 2>>(fd, SOL_SOCKET, SO_SNDTIMEO_OLD);
  const Duration span = timeout ? 1s * (*timeout)[0] + 1us * (*timeout)[1] : 0s;
  return span == 0s ? Time::max() : now() + span;
}

/// A reset discards what the kernel has not sent, and that can be a tail which only the library made late.
void let_tail_leave(int fd, std::size_t most_delayed) {
  const std::size_t unsent = unsent_bytes(fd);
  if (unsent == 0 || unsent > most_delayed || unread_bytes(fd) == 0) return;
  FutexWord never{0};
  for (const Time limit = now() + 200ms; unsent_bytes(fd) != 0 && now() < limit;) {
    if (state_of(fd) == TcpState::closed) return;
    futex_wait(never, 0, 200us);
  }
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
  if ((flags & MSG_DONTWAIT) != 0 || (kernel::call(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) != 0) return EAGAIN;
  const Time limit = send_time_limit(fd);
  do {
    pthread_testcancel();
    if (now() >= limit) return EAGAIN;
    if (await_room(fd) == -EINTR && (limit != Time::max() || !handlers_restart_calls())) return EINTR;
  } while (Holder(connection).release() == Sent::stuck);
  return 0;
}

bool settle(Connection& connection) {
  if (!connection.hold.active()) return true;
  for (const Time began = now();;) {
    int fd = Hold::kNone;
    {
      Holder holder(connection);
      if (holder.release() == Sent::all) return true;
      if (now() - std::max(began, connection.hold.last_progress) > kPatience) return false;
      fd = connection.hold.fd;
    }
    await_room(fd);
  }
}

void settle_all() {
  for (pool::Cursor cursor; Connection* connection = cursor.next();) {
    // Taking the lock waits out a hold that is just beginning, and does not show as active yet.
    if (Holder(*connection).release() == Sent::stuck) settle(*connection);
  }
}

void share(Connection& connection, int fd, std::string_view reason) {
  if (connection.era.exchange(0) != records::era || connection.coalescing() != Coalesce::buffer) return;
  if (Holder(connection).release() == Sent::stuck) settle(connection);
  note_sharing(connection, fd, reason);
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

int finish(Connection& connection, int fd) {
  if (!settle(connection)) {
    Holder holder(connection);
    holder.abandon(ETIMEDOUT);
    holder.release();
    // A reset, so that the peer does not take the stream for whole.
    kernel::set_option(fd, SOL_SOCKET, SO_LINGER, linger{1, 0});
    return take_error(connection);
  }
  const Settings& settings = connection.policy();
  const bool delays = settings.is_on(Key::nagle) || settings.adaptive || settings.coalesce() != Coalesce::off;
  if (delays && connection.role == Role::connected && !connection.own_cork && unsent_bytes(fd) != 0) {
    {
      const Section section(connection.lock);
      push(fd);
    }
    let_tail_leave(fd, std::max<std::size_t>(settings.coalesce_size(), 64 * 1024));
  }
  return take_error(connection);
}

}  // namespace nagle::coalesce
