// The calls that set and read a socket's state.
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstdarg>

#include "hooks/real.hpp"
#include "hooks/time64.hpp"
#include "hooks/traffic.hpp"
#include "runtime/process.hpp"

using namespace nagle;
using namespace nagle::hooks;

namespace {

Connection* connection_of(int fd) {
  Connection* connection = govern::examine(fd).connection();
  return connection != nullptr && !process::sandboxed ? connection : nullptr;
}

/// The options that the deadline thread changes, under the connection's lock.
bool is_contended(const Connection& connection, int level, int name) {
  return level == IPPROTO_TCP && (name == TCP_NODELAY || name == TCP_CORK) && connection.follows_traffic();
}

int int_at(const void* data) {
  int value = 0;
  std::memcpy(&value, data, sizeof value);
  return value;
}

int set_with(int fd, int level, int name, const void* data, socklen_t length, Call call) {
  Connection* connection = connection_of(fd);
  if (connection == nullptr) return static_cast<int>(call());
  // An option may be a request to send now. Those of kernel TLS change what later bytes mean.
  if (level == SOL_TLS) coalesce::settle(*connection);
  coalesce::hasten(*connection);
  {
    std::optional<Section> section;
    if (is_contended(*connection, level, name)) section.emplace(connection->lock);
    if (call() != 0) return -1;
    if (level == IPPROTO_TCP && name == TCP_CORK) connection->own_cork = int_at(data) != 0;
  }
  govern::option_was_set(*connection, fd, level, name, data, length);
  return 0;
}

int get_with(int fd, int level, int name, void* data, const socklen_t* length, Call call) {
  Connection* connection = connection_of(fd);
  if (connection == nullptr) return static_cast<int>(call());
  std::optional<Section> section;
  if (is_contended(*connection, level, name)) section.emplace(connection->lock);
  if (call() != 0) return -1;

  std::optional<int> own_answer;
  if (level == IPPROTO_TCP && name == TCP_CORK && connection->hold.corked) own_answer = connection->own_cork ? 1 : 0;
  if (level == SOL_SOCKET && name == SO_ERROR && connection->hold.error != 0)
    own_answer = coalesce::take_error(*connection);
  if (own_answer) std::memcpy(data, &*own_answer, std::min<std::size_t>(*length, sizeof(int)));
  return 0;
}

/// A program that asks what is still queued must not be told "nothing" while bytes are held.
int control_device(int (*real)(int, unsigned long, ...), int fd, unsigned long request, va_list rest) {
  Connection* connection = request == SIOCOUTQ || request == SIOCOUTQNSD ? table::peek(fd).connection() : nullptr;
  if (connection != nullptr) coalesce::hasten(*connection);
  return real(fd, request, va_arg(rest, void*));
}

}  // namespace

NAGLE_HOOK int setsockopt(int fd, int level, int name, const void* data, socklen_t length) noexcept {
  return set_with(fd, level, name, data, length, [=] { return REAL(setsockopt)(fd, level, name, data, length); });
}

NAGLE_HOOK int getsockopt(int fd, int level, int name, void* data, socklen_t* length) noexcept {
  return get_with(fd, level, name, data, length, [=] { return REAL(getsockopt)(fd, level, name, data, length); });
}

NAGLE_HOOK int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  const int result = control_device(REAL(ioctl), fd, request, rest);
  va_end(rest);
  return result;
}

#if NAGLE_HAS_TIME64_NAMES
NAGLE_HOOK int __ioctl_time64(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  const int result = control_device(REAL(__ioctl_time64), fd, request, rest);
  va_end(rest);
  return result;
}

NAGLE_HOOK int __setsockopt64(int fd, int level, int name, const void* data, socklen_t length) noexcept {
  return set_with(fd, level, name, data, length, [=] { return REAL(__setsockopt64)(fd, level, name, data, length); });
}

NAGLE_HOOK int __getsockopt64(int fd, int level, int name, void* data, socklen_t* length) noexcept {
  return get_with(fd, level, name, data, length, [=] { return REAL(__getsockopt64)(fd, level, name, data, length); });
}
#endif
