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

using adaptive::Write;
using coalesce::PendingWrites;

/// One blocking write can last minutes, with no call in which `auto` could take a sample. It is made in such pieces.
constexpr std::size_t kPiece = 64 * 1024;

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
  const bool is_pipe = table::peek(fd).is_pipe();
  if ((flags & MSG_WAITALL) == 0 &&
      (pending != nullptr || is_pipe ? known_input::is_there(fd, is_pipe) : is_readable(fd)))
    return;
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
  if (std::ranges::count(kNotTheConnections, errno) != 0) return 0;
  pending.defer_error(errno);
  pending.socket().set(Fact::auto_alone, false);  // the short way does not look for it
  return 0;
}

/// Only where the pieces cannot be told from one call: no other thread or process may write or close between two.
bool wants_pieces(Connection& connection, int fd, const Outgoing& outgoing, std::size_t size) {
  Socket& socket = connection.socket;
  adaptive::CallTracker* tracker = connection.tracker();
  const bool needs_samples = tracker != nullptr && (socket.policy().leaves_to_auto(Key::congestion) ||
                                                    socket.policy().leaves_to_auto(Key::sndbuf));
  if (size <= kLargestWhole || size > INT32_MAX / 2 || outgoing.parts.size() != 1 || __libc_single_threaded == 0 ||
      !needs_samples || !socket.sees_every_write() || !tracker->sampler.is_distant(socket, fd)) {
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
    if (adaptive::CallTracker* tracker = connection.tracker()) tracker->sampler.sample_if_due(connection.socket, fd);
    planned = std::min(whole.iov_len, sent + kPiece);
    sent += send_rest(connection.pending, fd, data + sent, planned - sent, flags);
  }
  return static_cast<ssize_t>(sent);
}

ssize_t send_under(coalesce::Hold hold, int fd, const Outgoing& outgoing, Call call) {
  if (coalesce::flags_for(hold) == 0) return call();
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(outgoing.parts.data());
  message.msg_iovlen = outgoing.parts.size();
  const int before = errno;
  const ssize_t result = REAL(sendmsg)(fd, &message, outgoing.flags | coalesce::flags_for(hold));
  if (result >= 0 || errno != ENOTSOCK) return result;
  errno = before;
  return call();
}

[[gnu::always_inline]] inline ssize_t send_on(Connection& connection, int fd, const Outgoing& outgoing, Call call) {
  const Settings& policy = connection.socket.policy();
  const std::size_t size = outgoing.size();
  if (policy.needs_watching()) steer::attend(connection.socket, fd, size != 0 ? size : steer::kAnyAmount);

  using Kind = coalesce::Answer::Kind;
  const coalesce::Answer answer = coalesce::offer(connection.pending, fd, outgoing, size);
  if (answer.kind == Kind::failed) return fail_with(answer.error);
  if (answer.kind == Kind::stale) {
    table::put_if(fd, Slot::followed(connection), Slot{});
    return call();
  }
  const auto send = [&]() -> ssize_t {
    if (answer.kind == Kind::buffered) return static_cast<ssize_t>(size);
    if (answer.kind == Kind::pass) {
      if (wants_pieces(connection, fd, outgoing, size))
        return send_in_pieces(connection, fd, outgoing.parts.front(), outgoing.flags);
      if (adaptive::CallTracker* tracker = connection.tracker())
        tracker->sampler.before_long_write(connection.socket, fd, size);
      return call();
    }
    const ssize_t result = send_under(answer.hold, fd, outgoing, call);
    if (result > 0 && is_still_at(fd, connection))
      coalesce::kernel_took(connection.pending, fd, static_cast<std::size_t>(result), answer.hold);
    return result;
  };
  adaptive::CallTracker* tracker = connection.tracker();
  if (tracker == nullptr) return send();
  constexpr std::size_t kUnknownSize = 4096;
  const bool is_compound = size == 0 || size > kLargestWhole;
  const Write kind = answer.kind != Kind::pass ? Write::held
                     : is_compound             ? Write::compound
                                               : kind_of_write(outgoing.flags);
  turn_to(fd);
  adaptive::AfterWrite after = tracker->before_write(connection.socket, fd, size != 0 ? size : kUnknownSize, kind);
  // A call such as sendfile may move any amount, and most writes to a buffer do not come this way.
  after.sample = after.sample || size == 0 || answer.kind == Kind::buffered;
  return finish_tracked(connection, fd, after, send);
}

/// The kernel calls a cut by `idle_timeout` a reset, which some programs take for the end of the stream.
ssize_t with_true_error(const Socket& socket, ssize_t result) {
  const bool is_cut =
      result < 0 && socket.has(Fact::timed_out) && (errno == ECONNRESET || errno == EPIPE || errno == ENOTCONN);
  return is_cut ? fail_with(ETIMEDOUT) : result;
}

}  // namespace

ssize_t finish_tracked(Connection& connection, int fd, adaptive::AfterWrite after, Call call) {
  const ssize_t result = call();
  adaptive::CallTracker* tracker = connection.tracker();
  if (result > 0 && tracker != nullptr && is_still_at(fd, connection) && !process::sandboxed)
    tracker->after_write(connection.socket, fd, after);
  return result;
}

ssize_t send_followed(int fd, const Outgoing& outgoing, Call call) {
  Connection* connection = follow(fd);
  return connection != nullptr ? with_true_error(connection->socket, send_on(*connection, fd, outgoing, call)) : call();
}

ssize_t finish_held(Connection& connection, int fd, const void* data, std::size_t size, int flags, coalesce::Hold hold,
                    long count) {
  PendingWrites& pending = connection.pending;
  if (count == -EAGAIN || count == -ENOTSOCK) return 0;
  if (count < 0) return with_true_error(connection.socket, fail_with(static_cast<int>(-count)));
  auto sent = static_cast<std::size_t>(count);
  if (sent < size) sent += send_rest(pending, fd, static_cast<const char*>(data) + sent, size - sent, flags);
  pending.join();
  coalesce::kernel_took(pending, fd, sent, hold);
  if (adaptive::CallTracker* tracker = connection.tracker(); tracker != nullptr && tracker->sampler.count(size))
    tracker->sampler.sample_if_due(connection.socket, fd);
  return static_cast<ssize_t>(sent);
}

ssize_t receive_followed(int fd, int flags, Call call) {
  Connection* connection = follow(fd);
  if (!table::peek(fd).is_storage()) before_input(fd, flags, connection != nullptr ? &connection->pending : nullptr);
  if (connection == nullptr) {
    const ssize_t result = call();
    if (result > 0) known_input::was_read(fd, static_cast<std::size_t>(result));
    return result;
  }
  const Settings& policy = connection->socket.policy();
  adaptive::CallTracker* tracker = connection->tracker();
  if (tracker != nullptr) {
    turn_to(fd);
    tracker->before_read(connection->socket, fd, flags);
  }
  if (steer::wants(policy)) steer::attend(connection->socket, fd, (flags & MSG_WAITALL) != 0 ? steer::kAnyAmount : 0);
  const ssize_t result = call();
  if (result <= 0) return with_true_error(connection->socket, result == 0 ? end_of_input(connection->pending) : result);
  known_input::was_read(fd, static_cast<std::size_t>(result));
  if (!is_still_at(fd, *connection) || process::sandboxed) return result;
  if (policy.steers()) steer::attend(connection->socket, fd, static_cast<std::size_t>(result));
  connection->pending.predictor().input_arrived(connection->socket.has(Fact::nodelay));
  // The kernel clears this option. Setting it also sends the ACK that is being delayed.
  if (policy.is_on(Key::quickack)) kernel::set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
  if (tracker != nullptr && (flags & MSG_PEEK) == 0)
    tracker->after_read(connection->socket, fd, static_cast<std::size_t>(result));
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
