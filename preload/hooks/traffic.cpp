#include "hooks/traffic.hpp"

#include <poll.h>

#include "adapt/observer.hpp"
#include "hooks/real.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "sys/errno.hpp"
#include "sys/kernel.hpp"

namespace nagle::hooks {
namespace {

bool is_readable(int fd) {
  pollfd entry{fd, POLLIN, 0};
  KernelSpan no_wait{Duration{}};
  return kernel::call(SYS_ppoll, &entry, 1, &no_wait, nullptr, 0) > 0;
}

/// A deferred send that met the reset took the socket's error, which this read would have had.
ssize_t end_of_input(Connection& connection) {
  if (connection.hold.active()) {
    const Section until_that_send_is_over(connection.lock);
  }
  const int error = connection.hold.error == EPIPE ? 0 : coalesce::take_error(connection);
  return error != 0 ? fail_with(error) : 0;
}

/// Goes on with a write of which a part has been sent. Like the kernel, it reports only a count from there on, and
/// keeps a connection's error for the next call.
std::size_t send_more(Connection& connection, int fd, const char* data, std::size_t size, int flags) {
  const KeepErrno keep;
  const ssize_t count = REAL(send)(fd, data, size, flags | MSG_NOSIGNAL);
  if (count >= 0) return static_cast<std::size_t>(count);
  constexpr std::array kNotTheConnections{EINTR, EAGAIN, EFAULT, EPIPE, EBADF, ENOTSOCK};
  if (std::ranges::count(kNotTheConnections, errno) == 0) connection.hold.error = errno;
  return 0;
}

ssize_t send_in_pieces(Connection& connection, int fd, const iovec& whole, int flags) {
  const auto* data = static_cast<const char*>(whole.iov_base);
  const std::uint64_t identity = connection.identity;
  const ssize_t first = REAL(send)(fd, data, adapt::kPiece, flags);
  if (first < 0) return first;
  auto sent = static_cast<std::size_t>(first);
  for (std::size_t planned = adapt::kPiece; sent == planned && sent < whole.iov_len;) {
    if (identity_of(fd) != identity) break;  // a signal handler closed it
    adapt::wrote(connection, fd, adapt::kPiece);
    planned = connection.stance.get().bbr ? whole.iov_len : std::min(whole.iov_len, sent + adapt::kPiece);
    sent += send_more(connection, fd, data + sent, planned - sent, flags);
  }
  return static_cast<ssize_t>(sent);
}

}  // namespace

ssize_t send_followed(int fd, const Outgoing& outgoing, Call call) {
  Connection* connection = govern::follow(fd);
  if (connection == nullptr) return call();

  using Kind = coalesce::Answer::Kind;
  const std::size_t size = outgoing.size();
  const coalesce::Answer answer = coalesce::offer(*connection, fd, outgoing, size);
  if (answer.kind == Kind::failed) return fail_with(answer.error);
  if (answer.kind == Kind::pass && size > adapt::kPiece && outgoing.parts.size() == 1 &&
      adapt::wants_pieces(*connection, fd, size)) {
    return send_in_pieces(*connection, fd, outgoing.parts.front(), outgoing.flags);
  }
  const ssize_t result = answer.kind == Kind::buffered ? static_cast<ssize_t>(size) : call();
  if (result <= 0) return result;
  if (answer.kind == Kind::corked) coalesce::corked_write_done(*connection, fd, static_cast<std::size_t>(result));
  if (connection->policy().adaptive) adapt::wrote(*connection, fd, size != 0 ? size : adapt::kSmallWrite);
  return result;
}

// With the deadline thread alive, libc's write pays for being a cancellation point, and the kernel's for a shared file
// table. A bare send that cannot block wins that back.
ssize_t send_corked(Connection& connection, int fd, const void* data, std::size_t size, int flags) {
  Hold& hold = connection.hold;
  if (size - 1 >= adapt::kSmallWrite || (hold.writers & coalesce::writer_bit) == 0) return 0;
  const long count = kernel::call(SYS_sendto, fd, data, size, flags | MSG_DONTWAIT, nullptr, 0);
  if (count < 0) return count == -EAGAIN || count == -ENOTSOCK ? 0 : fail_with(static_cast<int>(-count));
  auto sent = static_cast<std::size_t>(count);
  if (sent < size) sent += send_more(connection, fd, static_cast<const char*>(data) + sent, size - sent, flags);
  hold.writes.add(1);
  coalesce::corked_write_done(connection, fd, sent);
  if (connection.policy().adaptive) adapt::wrote(connection, fd, size);
  return static_cast<ssize_t>(sent);
}

void before_input(int fd, int flags, Connection* connection) {
  // Asking a connection for its answer is a wait even if the call does not block. A glance at another descriptor is
  // not.
  const bool awaits_answer = connection != nullptr && connection->hold.active();
  if (!awaits_answer && ((flags & MSG_DONTWAIT) != 0 || !coalesce::thread_has_held_bytes())) return;
  if ((flags & MSG_WAITALL) == 0 && is_readable(fd)) return;
  if (awaits_answer || would_block(fd)) coalesce::release_for_wait(connection);
}

ssize_t receive_followed(int fd, int flags, Call call) {
  Connection* connection = govern::follow(fd);
  if (!table::peek(fd).is_storage()) before_input(fd, flags, connection);
  const ssize_t result = call();
  if (connection == nullptr || result < 0) return result;
  if (result == 0) return end_of_input(*connection);
  connection->habit.input_arrived();
  govern::rearm_quickack(*connection, fd);
  if (connection->policy().adaptive) adapt::received(*connection, fd, static_cast<std::size_t>(result));
  return result;
}

ssize_t connect_and_send(int fd, const sockaddr* address, socklen_t length, Call call) {
  Connection* connection = process::sandboxed ? nullptr : govern::examine(fd).connection();
  if (connection == nullptr) return call();
  coalesce::settle(*connection);  // AF_UNSPEC disconnects
  const std::optional<Endpoint> peer = is_address(address) ? Endpoint::from(address, length) : std::nullopt;
  // Programs also call connect to ask how a handshake is going.
  if (!peer || state_of(fd) != TcpState::closed || !process::may_act()) return call();

  govern::before_connect(*connection, fd, *peer);
  const ssize_t result = call();
  if (result >= 0 || errno == EINPROGRESS || errno == EINTR) govern::after_connect(*connection, fd);
  return result;
}

}  // namespace nagle::hooks
