#include "connection/options.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <cstring>

#include "coalesce/flush.hpp"
#include "connection/setup.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"
#include "socket/enforce.hpp"
#include "socket/handshake.hpp"
#include "socket/report.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

Connection* connection_of(int fd) {
  Connection* connection = examine(fd).connection();
  if (connection == nullptr || process::sandboxed) return nullptr;
  if (handshake::borrows_timeout(connection->socket)) handshake::settle(connection->socket, fd);
  return connection;
}

bool is_borrowed(const Socket& socket, int level, int name) {
  return level == IPPROTO_TCP && name == TCP_USER_TIMEOUT && handshake::borrows_timeout(socket);
}

std::optional<LockGuard> lock_for(Socket& socket, int level, int name) {
  return level == IPPROTO_TCP && (name == TCP_NODELAY || name == TCP_CORK) ? lock_against_push(socket) : std::nullopt;
}

int int_at(const void* data) {
  int value = 0;
  std::memcpy(&value, data, sizeof value);
  return value;
}

int set_and_enforce(Connection& connection, int fd, int level, int name, const void* data, socklen_t length,
                    Call call) {
  Socket& socket = connection.socket;
  // An option may be a request to send now. Those of kernel TLS change what later bytes mean.
  if (level == SOL_TLS) coalesce::flush_or_reset(connection.pending);
  coalesce::try_flush(connection.pending);
  const bool is_cork = level == IPPROTO_TCP && name == TCP_CORK;
  {
    const std::optional<LockGuard> guard = lock_for(socket, level, name);
    if (call() != 0) return -1;
    if (is_cork) socket.set(Fact::own_cork, int_at(data) != 0);
  }
  if (is_cork && !socket.has(Fact::own_cork)) connection.driver.uncorked(fd);

  const Option* option = option_for(level, name);
  if (option == nullptr) return 0;
  note_option(socket, *option, requested_value(*option, name, data, length));
  connection.driver.options_changed();
  // Accepted sockets inherit the listener's options, and a rule that is not the listener's may govern them.
  if (socket.role() == Role::listener && option->timing != Timing::handshake && rules::uniform() == nullptr) return 0;
  enforce(socket, fd, *option);
  if (option->key == Key::tos) enforce(socket, fd, option_of(Key::priority));
  if (option->key == Key::max_rate) steer::rate_was_set(socket, fd);
  return 0;
}

}  // namespace

int set_option_with(int fd, int level, int name, const void* data, socklen_t length, Call call) {
  Connection* connection = connection_of(fd);
  if (connection == nullptr) return static_cast<int>(call());
  const auto set = [&] { return set_and_enforce(*connection, fd, level, name, data, length, call); };
  return is_borrowed(connection->socket, level, name) ? handshake::with_own_timeout(connection->socket, fd, set)
                                                      : set();
}

int get_option_with(int fd, int level, int name, void* data, const socklen_t* length, Call call) {
  Connection* connection = connection_of(fd);
  if (connection == nullptr) return static_cast<int>(call());
  if (is_borrowed(connection->socket, level, name))
    return handshake::with_own_timeout(connection->socket, fd, [call] { return static_cast<int>(call()); });
  coalesce::PendingWrites& pending = connection->pending;
  const std::optional<LockGuard> guard = lock_for(connection->socket, level, name);
  if (call() != 0) return -1;

  std::optional<int> own_answer;
  if (level == IPPROTO_TCP && name == TCP_CORK && pending.kernel_hold() == coalesce::KernelHold::cork)
    own_answer = connection->socket.has(Fact::own_cork) ? 1 : 0;
  if (level == SOL_SOCKET && name == SO_ERROR && pending.error() != 0) own_answer = pending.take_error();
  if (own_answer) std::memcpy(data, &*own_answer, std::min<std::size_t>(*length, sizeof(int)));
  return 0;
}

void before_ioctl(int fd, unsigned long request) {
  Connection* connection = request == SIOCOUTQ || request == SIOCOUTQNSD ? table::peek(fd).connection() : nullptr;
  if (connection != nullptr) coalesce::try_flush(connection->pending);
}

}  // namespace nagle
