#include "hooks/traffic.hpp"

#include <poll.h>

#include "adapt/observer.hpp"
#include "base/errno.hpp"
#include "base/kernel.hpp"
#include "hooks/real.hpp"
#include "socket/probe.hpp"
#include "socket/process.hpp"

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

/// Like one write, it ends early at a signal, a full non-blocking socket or an error, and then reports only the count.
ssize_t send_in_pieces(Connection& connection, int fd, const iovec& whole, int flags) {
  const int errno_before = errno;
  std::size_t sent = 0;
  while (sent < whole.iov_len) {
    const std::size_t rest = whole.iov_len - sent;
    const std::size_t size = connection.stance.get().bbr ? rest : std::min(rest, adapt::kPiece);
    const ssize_t count = REAL(send)(fd, static_cast<const char*>(whole.iov_base) + sent, size, sent == 0 ? flags : flags | MSG_NOSIGNAL);
    if (count < 0 && sent == 0) return count;
    // The kernel would have kept a connection's error for the next call.
    if (count < 0 && errno != EINTR && errno != EAGAIN && errno != EFAULT && errno != EPIPE) connection.hold.error = errno;
    if (count > 0) sent += static_cast<std::size_t>(count);
    if (count != static_cast<ssize_t>(size)) break;
    adapt::wrote(connection, fd, adapt::kPiece);
  }
  errno = errno_before;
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
  if (answer.kind == Kind::pass && size > adapt::kPiece && outgoing.parts.size() == 1 && adapt::wants_pieces(*connection, fd, size)) {
    return send_in_pieces(*connection, fd, outgoing.parts.front(), outgoing.flags);
  }
  const ssize_t result = answer.kind == Kind::buffered ? static_cast<ssize_t>(size) : call();
  if (result <= 0) return result;
  if (answer.kind == Kind::corked) coalesce::corked_write_done(*connection, fd, static_cast<std::size_t>(result));
  if (connection->policy().adaptive) adapt::wrote(*connection, fd, size != 0 ? size : adapt::kSmallWrite);
  return result;
}

void before_input(int fd, int flags, Connection* connection) {
  const bool holding = (connection != nullptr && connection->hold.active()) || coalesce::thread_has_held_bytes();
  if (holding && ((flags & MSG_WAITALL) != 0 || !is_readable(fd))) coalesce::release_for_wait(connection);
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
  const std::optional<Endpoint> peer = Outgoing::is_address(address) ? Endpoint::from(address, length) : std::nullopt;
  // Programs also call connect to ask how a handshake is going.
  if (!peer || state_of(fd) != TcpState::closed || !process::may_act()) return call();

  govern::before_connect(*connection, fd, *peer);
  const ssize_t result = call();
  if (result >= 0 || errno == EINPROGRESS || errno == EINTR) govern::after_connect(*connection, fd);
  return result;
}

}  // namespace nagle::hooks
