#include "connection/traffic.hpp"

#include <poll.h>
#include <sys/single_threaded.h>

#include "coalesce/flush.hpp"
#include "connection/descriptors.hpp"
#include "connection/known_input.hpp"
#include "connection/setup.hpp"
#include "connection/sharing.hpp"
#include "runtime/probe.hpp"
#include "runtime/real.hpp"
#include "sys/errno.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

using coalesce::PendingWrites;
using Write = adaptive::AutoDriver::Write;

/// One blocking write can last minutes, with no call in which `auto` could take a sample. It is made in such pieces.
constexpr std::size_t kPiece = 64 * 1024;

/// Another thread may have closed the descriptor while a call on it blocked.
[[gnu::always_inline]] inline bool is_still_at(int fd, const Connection& connection) {
  return table::peek(fd).connection() == &connection;
}

bool is_readable(int fd) {
  pollfd entry{fd, POLLIN, 0};
  KernelSpan no_wait{Duration{}};
  return kernel::call(SYS_ppoll, &entry, 1, &no_wait, nullptr, 0) > 0;
}

/// Flushes if the thread is about to wait for input on `fd`. Asking a connection for its answer counts as a wait even
/// if the call cannot block; such a call on another descriptor does not.
void before_input(int fd, int flags, PendingWrites* pending) {
  const bool awaits_answer = pending != nullptr && pending->active();
  if (!awaits_answer && ((flags & MSG_DONTWAIT) != 0 || !coalesce::thread_has_pending())) return;
  if ((flags & MSG_WAITALL) == 0 && (pending != nullptr ? known_input::is_there(fd) : is_readable(fd))) return;
  if (awaits_answer || would_block(fd)) coalesce::flush_before_wait(pending);
}

/// A deferred send that met the reset took the socket's error, which this read would have had.
ssize_t end_of_input(PendingWrites& pending) {
  if (pending.active()) {
    const LockGuard until_that_send_is_over(pending.socket().lock());
  }
  const int error = pending.error() == EPIPE ? 0 : pending.take_error();
  return error != 0 ? fail_with(error) : 0;
}

/// Goes on with a write of which a part has been sent. Like the kernel, it reports only a count from there on, and
/// keeps a connection's error for the next call.
std::size_t send_rest(PendingWrites& pending, int fd, const char* data, std::size_t size, int flags) {
  const KeepErrno keep;
  const ssize_t count = REAL(send)(fd, data, size, flags | MSG_NOSIGNAL);
  if (count >= 0) return static_cast<std::size_t>(count);
  constexpr std::array kNotTheConnections{EINTR, EAGAIN, EFAULT, EPIPE, EBADF, ENOTSOCK};
  if (std::ranges::count(kNotTheConnections, errno) == 0) pending.defer_error(errno);
  return 0;
}

/// Only where the pieces cannot be told from one call: no other thread or process may write or close between two.
bool wants_pieces(Connection& connection, int fd, const Outgoing& outgoing, std::size_t size) {
  Socket& socket = connection.socket;
  if (size <= 4 * kPiece || size > INT32_MAX / 2 || outgoing.parts.size() != 1 || __libc_single_threaded == 0 ||
      !socket.sees_every_write() || !connection.driver.wants_pieces(fd)) {
    return false;
  }
  socket.learn_identity(fd);
  return socket.is_at(fd) && would_block(fd) && !send_timeout(fd);
}

ssize_t send_in_pieces(Connection& connection, int fd, const iovec& whole, int flags) {
  const auto* data = static_cast<const char*>(whole.iov_base);
  const std::uint64_t identity = identity_of(fd);
  const ssize_t first = REAL(send)(fd, data, kPiece, flags);
  if (first < 0) return first;
  auto sent = static_cast<std::size_t>(first);
  for (std::size_t planned = kPiece; sent == planned && sent < whole.iov_len;) {
    if (identity_of(fd) != identity) break;  // a signal handler closed it
    connection.driver.after_write(fd, kPiece, Write::held);
    planned = std::min(whole.iov_len, sent + kPiece);
    sent += send_rest(connection.pending, fd, data + sent, planned - sent, flags);
  }
  return static_cast<ssize_t>(sent);
}

ssize_t send_with_more(int fd, const Outgoing& outgoing, Call call) {
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(outgoing.parts.data());
  message.msg_iovlen = outgoing.parts.size();
  const int before = errno;
  const ssize_t result = REAL(sendmsg)(fd, &message, outgoing.flags | MSG_MORE);
  if (result >= 0 || errno != ENOTSOCK) return result;
  errno = before;
  return call();
}

}  // namespace

ssize_t send_followed(int fd, const Outgoing& outgoing, Call call) {
  Connection* connection = follow(fd);
  if (connection == nullptr) return call();
  const bool adaptive = connection->socket.policy().adaptive;
  if (adaptive) connection->driver.before_write(fd);
  if (connection->socket.policy().steers()) steer::attend(connection->socket, fd);

  using Kind = coalesce::Answer::Kind;
  const std::size_t size = outgoing.size();
  const auto [kind, error] = coalesce::offer(connection->pending, fd, outgoing, size);
  ssize_t result = 0;
  switch (kind) {
    case Kind::failed: return fail_with(error);
    case Kind::stale: table::put_if(fd, Slot::followed(*connection), Slot{}); return call();
    case Kind::buffered: result = static_cast<ssize_t>(size); break;
    case Kind::more: result = send_with_more(fd, outgoing, call); break;
    case Kind::corked: result = call(); break;
    case Kind::pass:
      result = adaptive && wants_pieces(*connection, fd, outgoing, size)
                   ? send_in_pieces(*connection, fd, outgoing.parts.front(), outgoing.flags)
                   : call();
  }
  if (result <= 0 || !is_still_at(fd, *connection)) return result;
  const auto written = static_cast<std::size_t>(result);
  if (kind == Kind::corked || kind == Kind::more)
    coalesce::kernel_took(connection->pending, fd, written, kind == Kind::more);
  if (adaptive) {
    const bool held = kind != Kind::pass || (outgoing.flags & MSG_MORE) != 0;
    const bool compound = size == 0 || size > 4 * kPiece;
    connection->driver.after_write(fd, size != 0 ? written : std::max(written, kSmallWrite),
                                   held       ? Write::held
                                   : compound ? Write::compound
                                              : Write::plain);
  }
  return result;
}

ssize_t finish_corked(Connection& connection, int fd, const void* data, std::size_t size, int flags, bool adds_more,
                      long count) {
  PendingWrites& pending = connection.pending;
  if (adds_more) flags |= MSG_MORE;
  if (count < 0) return count == -EAGAIN || count == -ENOTSOCK ? 0 : fail_with(static_cast<int>(-count));
  auto sent = static_cast<std::size_t>(count);
  if (sent < size) sent += send_rest(pending, fd, static_cast<const char*>(data) + sent, size - sent, flags);
  pending.join();
  coalesce::kernel_took(pending, fd, sent, adds_more);
  if (connection.socket.policy().adaptive && !connection.driver.skips_held_write())
    connection.driver.after_write(fd, size, Write::held);
  return static_cast<ssize_t>(sent);
}

ssize_t receive_followed(int fd, int flags, Call call) {
  Connection* connection = follow(fd);
  if (!table::peek(fd).is_storage()) before_input(fd, flags, connection != nullptr ? &connection->pending : nullptr);
  if (connection == nullptr) return call();
  const Settings& policy = connection->socket.policy();
  if (policy.adaptive) connection->driver.before_read(fd);
  if (steer::wants(policy)) steer::attend(connection->socket, fd);
  const ssize_t result = call();
  if (result <= 0) return result == 0 ? end_of_input(connection->pending) : result;
  known_input::was_read(fd, static_cast<std::size_t>(result));
  if (!is_still_at(fd, *connection)) return result;
  connection->pending.predictor().input_arrived(connection->socket.has(Fact::nodelay));
  // The kernel clears this option. Setting it also sends the ACK that is being delayed.
  if (policy.is_on(Key::quickack)) kernel::set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
  if (policy.adaptive) connection->driver.after_read(fd, static_cast<std::size_t>(result));
  return result;
}

int accept_with(int listener, Call call) {
  const Connection* record = examine(listener).connection();
  before_input(listener, 0, nullptr);
  const int fd = opened(static_cast<int>(call()));
  if (fd >= 0 && record != nullptr) accepted(fd, *record);
  return fd;
}

int shutdown_with(int fd, int how, Call call) {
  Connection* connection = follow(fd);
  if (connection == nullptr || (how != SHUT_WR && how != SHUT_RDWR)) return static_cast<int>(call());
  // Another thread's write must now get the kernel's own answer, so nothing is buffered any more.
  allow_unhooked_writes(*connection, fd, Fact::unhooked_writes);
  const int error = connection->pending.take_error();
  const auto result = static_cast<int>(call());
  return error != 0 ? fail_with(error) : result;
}

}  // namespace nagle
