#include "connection/options.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <cstring>

#include "coalesce/flush.hpp"
#include "connection/changes.hpp"
#include "connection/setup.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"
#include "socket/driven.hpp"
#include "socket/handshake.hpp"
#include "socket/read_back.hpp"
#include "socket/report.hpp"
#include "socket/udp.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

Connection* connection_of(int fd) {
  Connection* connection = examine(fd).connection();
  if (connection == nullptr || process::sandboxed) return nullptr;
  changes::catch_up();
  if (handshake::borrows_timeout(connection->socket)) handshake::settle(connection->socket, fd);
  return connection;
}

bool is_borrowed(const Socket& socket, int level, int name) {
  return level == IPPROTO_TCP && name == TCP_USER_TIMEOUT && handshake::borrows_timeout(socket);
}

bool governs_holding(int level, int name) { return level == IPPROTO_TCP && (name == TCP_NODELAY || name == TCP_CORK); }

std::optional<LockGuard> lock_for(Socket& socket, int level, int name) {
  return governs_holding(level, name) ? socket.lock_against_push() : std::nullopt;
}

int int_at(const void* data) {
  int value = 0;
  std::memcpy(&value, data, sizeof value);
  return value;
}

/// Whether the kernel may come to have another value than the program's, and a program could tell by reading.
bool may_be_replaced(const Socket& socket, const Option& option) {
  if (option.key == Key::nagle || option.key == Key::mss || option.key == Key::quickack) return false;
  if (socket.role() != Role::connected && rules::uniform() == nullptr) return true;
  const Settings& policy = socket.policy();
  // A buffer that is left to autotuning only grows.
  if (option.type == Type::buffer) return policy.number_or(option.key, kAutotune) != kAutotune;
  return policy[option.key].is_set() || (option.key == Key::tos && policy.adaptive) ||
         (option.key == Key::max_rate && (policy.steers() || rules::page() != nullptr));
}

int set_and_enforce(Connection& connection, int fd, int level, int name, const void* data, socklen_t length,
                    Call call) {
  Socket& socket = connection.socket;
  // An option may be a request to send now. Those of kernel TLS change what later bytes mean.
  if (level == SOL_TLS) coalesce::flush_or_reset(connection.pending);
  coalesce::try_flush(connection.pending);
  if (governs_holding(level, name)) connection.let_go(fd, "the program sets an option itself");
  const Option* option = option_for(level, name);
  if (option != nullptr && option->type == Type::integer && !rules::writes(option->key)) option = nullptr;
  if (option != nullptr && option->key == Key::max_rate) {
    if (adaptive::CallTracker* tracker = connection.tracker()) tracker->sampler.before_own_rate(socket, fd);
  }
  Value asked;
  {
    const std::optional<LockGuard> guard = lock_for(socket, level, name);
    if (call() != 0) return -1;
    if (level == IPPROTO_TCP && name == TCP_CORK) socket.set(Fact::own_cork, int_at(data) != 0);
    if (option == nullptr) return 0;
    asked = requested_value(*option, name, data, length);
    note_option(socket, *option, asked);
  }
  report::asked(socket, *option, asked);
  if (may_be_replaced(socket, *option)) read_back::remember(socket, fd, level, name);
  if (adaptive::CallTracker* tracker = connection.tracker()) tracker->sampler.options_changed();
  // Accepted sockets inherit the listener's options, and a rule that is not the listener's may govern them.
  if (socket.role() == Role::listener && !suits_listener(*option) && rules::uniform() == nullptr) return 0;
  if (socket.role() != Role::listener && option->timing == Timing::listener) return 0;
  enforce(socket, fd, *option);
  if (option->key == Key::tos) enforce(socket, fd, option_of(Key::priority));
  if (option->key == Key::max_rate) steer::rate_was_set(socket, fd);
  if (option->key == Key::nagle && socket.role() == Role::connected && connection.pending.was_enabled() &&
      process::may_act())
    claim_thread(socket, fd, thread::Caller::sets_up);
  return 0;
}

int get_as_program_set_it(Connection& connection, int level, int name, void* data, const socklen_t* length, Call call) {
  coalesce::PendingWrites& pending = connection.pending;
  std::optional<int> own_answer;
  {
    const std::optional<LockGuard> guard = lock_for(connection.socket, level, name);
    if (call() != 0) return -1;
    if (level == IPPROTO_TCP && name == TCP_CORK && pending.hold().kind() == coalesce::Hold::cork)
      own_answer = connection.socket.has(Fact::own_cork) ? 1 : 0;
  }
  if (level == SOL_SOCKET && name == SO_ERROR && pending.error() != 0) own_answer = pending.take_error();
  if (level == SOL_SOCKET && name == SO_ERROR && connection.socket.has(Fact::timed_out)) own_answer = ETIMEDOUT;
  if (own_answer) std::memcpy(data, &*own_answer, std::min<std::size_t>(*length, sizeof(int)));
  read_back::recall(connection.socket, level, name, data, *length);
  return 0;
}

}  // namespace

int set_option_with(int fd, int level, int name, const void* data, socklen_t length, Call call) {
  Connection* connection = connection_of(fd);
  if (connection == nullptr) {
    const auto result = static_cast<int>(call());
    if (result == 0 && table::peek(fd).is_udp()) udp::option_was_set(fd, level, name);
    return result;
  }
  const auto set = [&] { return set_and_enforce(*connection, fd, level, name, data, length, call); };
  return is_borrowed(connection->socket, level, name) ? handshake::with_own_timeout(connection->socket, fd, set)
                                                      : set();
}

int get_option_with(int fd, int level, int name, void* data, const socklen_t* length, Call call) {
  Connection* connection = connection_of(fd);
  if (connection == nullptr) {
    const auto result = static_cast<int>(call());
    if (result == 0 && table::peek(fd).is_udp()) udp::recall(fd, level, name, data, *length);
    return result;
  }
  const auto get = [&] { return get_as_program_set_it(*connection, level, name, data, length, call); };
  return is_borrowed(connection->socket, level, name) ? handshake::with_own_timeout(connection->socket, fd, get)
                                                      : get();
}

void before_ioctl(int fd, unsigned long request) {
  Connection* connection = request == SIOCOUTQ || request == SIOCOUTQNSD ? table::peek(fd).connection() : nullptr;
  if (connection != nullptr) coalesce::try_flush(connection->pending);
}

}  // namespace nagle
