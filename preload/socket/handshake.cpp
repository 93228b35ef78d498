#include "socket/handshake.hpp"

#include <poll.h>

#include "runtime/log.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/spare_stack.hpp"
#include "runtime/sparse_array.hpp"
#include "socket/report.hpp"
#include "sys/errno.hpp"
#include "sys/kernel.hpp"
#include "tcp/option.hpp"

namespace nagle::handshake {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

/// The kernel looks at its limits only when it would send the SYN again.
constexpr milliseconds kFirstRetransmission = 1s;

/// The TCP_USER_TIMEOUT that each borrowing socket is owed.
constinit SparseArray<Relaxed<int>> own_timeouts;
constinit std::atomic<bool> has_borrowed{false};

milliseconds limit_of(const Socket& socket) {
  return std::chrono::ceil<milliseconds>(std::chrono::microseconds{socket.policy()[Key::connect_timeout].number});
}

bool is_under_way(int fd) { return state_of(fd) == TcpState::syn_sent; }

/// With N retries the kernel gives up after 2^(N+1) - 1 seconds, or a little later.
void limit_retries(const Socket& socket, int fd) {
  int retries = 1;
  while (std::chrono::seconds{(2 << retries) - 1} < limit_of(socket)) ++retries;
  if (retries >= kernel::get_option(fd, IPPROTO_TCP, TCP_SYNCNT).value_or(INT32_MAX)) return;
  if (const int error = kernel::set_option(fd, IPPROTO_TCP, TCP_SYNCNT, retries)) {
    on_spare_stack([error] {
      log::warn(Key::connect_timeout,
                Message::of("connect_timeout is refused for this kind of socket: ", kernel::describe(error)));
    });
  }
}

void borrow(Socket& socket, int fd) {
  const auto limit = static_cast<int>(limit_of(socket).count());
  const int own = kernel::get_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT).value_or(0);
  if (own > 0 && own <= limit) return;
  Relaxed<int>* owed = own_timeouts.at(socket.index());
  if (owed == nullptr || kernel::set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, limit) != 0)
    return limit_retries(socket, fd);
  *owed = own;
  socket.set(Fact::borrowed_timeout);
  has_borrowed = true;
}

void give_back(Socket& socket, int fd) {
  // Another value means that the number is another socket's by now, or that the option was set past the hooks.
  if (kernel::get_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT) == limit_of(socket).count()) {
    const Relaxed<int>* owed = own_timeouts.find(socket.index());
    kernel::set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, owed != nullptr ? int{*owed} : 0);
  }
  if (process::may_act()) socket.set(Fact::borrowed_timeout, false);
}

/// A blocking connect whose limit is too short for the kernel. It is started without blocking, and awaited here.
ssize_t connect_within(int fd, milliseconds limit, FunctionRef<ssize_t()> call) {
  const Time end = now() + limit;
  const int before = errno;
  const std::uint64_t identity = identity_of(fd);
  const long flags = kernel::call(SYS_fcntl, fd, F_GETFL);
  kernel::call(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
  const ssize_t result = call();
  kernel::call(SYS_fcntl, fd, F_SETFL, flags);
  if (result >= 0 || errno != EINPROGRESS) return result;
  errno = before;

  long ready = 0;
  do {
    pollfd entry{fd, POLLOUT, 0};
    KernelSpan left{std::max(end - now(), Duration{})};
    ready = kernel::call(SYS_ppoll, &entry, 1, &left, nullptr, 0);
  } while (ready == -EINTR && handlers_restart_calls());
  if (ready == -EINTR) return fail_with(EINTR);
  if (identity_of(fd) != identity) return fail_with(EBADF);  // another thread has closed it, and may have reused `fd`
  if (ready != 0) return call();                             // which gives the handshake's result

  const sockaddr disconnect{AF_UNSPEC, {}};
  kernel::call(SYS_connect, fd, &disconnect, sizeof disconnect);
  kernel::get_option(fd, SOL_SOCKET, SO_ERROR);  // takes the reset that disconnecting left
  return fail_with(ETIMEDOUT);
}

ssize_t start_in_time(Socket& socket, int fd, std::optional<std::size_t> payload, FunctionRef<ssize_t()> call) {
  if (!socket.policy().limits(Key::connect_timeout)) return call();
  const Value& wanted = socket.policy()[Key::connect_timeout];
  report::applied(socket, fd, option_of(Key::connect_timeout), wanted, wanted, {});

  const milliseconds limit = limit_of(socket);
  const bool blocks = would_block(fd);
  // Such a send may go on long after the handshake, and in the other cases the next call may pass no hook.
  const bool outlasts = blocks ? payload.value_or(0) > free_send_buffer(fd) / 2
                               : !socket.is_private() || socket.has(Fact::stream_writes) || Socket::async_io();
  outlasts ? limit_retries(socket, fd) : borrow(socket, fd);

  const bool waits_here = blocks && !payload && limit < kFirstRetransmission && send_timeout(fd).value_or(1h) > limit;
  const ssize_t result = waits_here ? connect_within(fd, limit, call) : call();
  // After a success with the handshake still to come, TCP Fast Open sends data that no later call need follow.
  result >= 0 ? hand_over(socket, fd) : settle(socket, fd);
  return result;
}

}  // namespace

ssize_t start(Socket& socket, int fd, std::optional<std::size_t> payload, FunctionRef<ssize_t()> call) {
  // The kernel offers the least window scale that a fixed buffer needs, and the window could never outgrow that. So the
  // buffer is unlocked while the SYN is made. Its size stays the program's.
  const Option& buffer = option_of(Key::rcvbuf);
  const bool unlocks = socket.has(Fact::own_receive_buffer) && socket.policy().leaves_to_auto(buffer.key) &&
                       apply_option(fd, buffer, Value::of(kAutotune)).error == 0;
  const std::uint64_t identity = unlocks ? identity_of(fd) : 0;
  const ssize_t result = start_in_time(socket, fd, payload, call);
  if (unlocks && identity_of(fd) == identity) lock_buffer(fd, buffer);
  return result;
}

void settle(Socket& socket, int fd) {
  if (borrows_timeout(socket) && !process::sandboxed && !is_under_way(fd)) give_back(socket, fd);
}

void hand_over(Socket& socket, int fd) {
  if (!borrows_timeout(socket) || process::sandboxed) return;
  if (is_under_way(fd)) limit_retries(socket, fd);
  give_back(socket, fd);
}

bool any_to_hand_over() { return has_borrowed && (!process::may_act() || has_borrowed.exchange(false)); }

int with_own_timeout(Socket& socket, int fd, FunctionRef<int()> call) {
  give_back(socket, fd);
  const int result = call();
  const KeepErrno keep;
  if (is_under_way(fd)) borrow(socket, fd);
  return result;
}

}  // namespace nagle::handshake
