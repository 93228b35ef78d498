// The calls that set and read a socket's state.
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstdarg>

#include "connection/options.hpp"
#include "hooks/time64.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

int control_device(int (*real)(int, unsigned long, ...), int fd, unsigned long request, va_list rest) {
  before_ioctl(fd, request);
  return real(fd, request, va_arg(rest, void*));
}

}  // namespace

NAGLE_HOOK int setsockopt(int fd, int level, int name, const void* data, socklen_t length) noexcept {
  return set_option_with(fd, level, name, data, length,
                         [=] { return REAL(setsockopt)(fd, level, name, data, length); });
}

NAGLE_HOOK int getsockopt(int fd, int level, int name, void* data, socklen_t* length) noexcept {
  return get_option_with(fd, level, name, data, length,
                         [=] { return REAL(getsockopt)(fd, level, name, data, length); });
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
  return set_option_with(fd, level, name, data, length,
                         [=] { return REAL(__setsockopt64)(fd, level, name, data, length); });
}

NAGLE_HOOK int __getsockopt64(int fd, int level, int name, void* data, socklen_t* length) noexcept {
  return get_option_with(fd, level, name, data, length,
                         [=] { return REAL(__getsockopt64)(fd, level, name, data, length); });
}
#endif
