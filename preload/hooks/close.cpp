// The calls that close and duplicate descriptors.
#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <cstdarg>

#include "connection/descriptors.hpp"
#include "connection/table.hpp"
#include "hooks/time64.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

/// Like libc, it reads the optional argument whether or not there is one.
int control_file(int (*real)(int, int, ...), int fd, int command, va_list arguments) {
  const int result = real(fd, command, va_arg(arguments, void*));
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? duplicated(fd, result) : result;
}

}  // namespace

NAGLE_HOOK int close(int fd) {
  if (!table::peek(fd).is_known()) return REAL(close)(fd);
  return close_with(fd, [=] { return REAL(close)(fd); });
}

NAGLE_HOOK int close_range(unsigned first, unsigned last, int flags) noexcept {
  return close_range_with(first, last, static_cast<unsigned>(flags),
                          [=] { return REAL(close_range)(first, last, flags); });
}

NAGLE_HOOK void closefrom(int first) noexcept {
  closing_range(static_cast<unsigned>(std::max(first, 0)), UINT_MAX);
  REAL(closefrom)(first);
}

NAGLE_HOOK int dup(int fd) noexcept { return duplicated(fd, REAL(dup)(fd)); }

NAGLE_HOOK int dup2(int fd, int target) noexcept {
  return duplicate_onto(fd, target, [=] { return REAL(dup2)(fd, target); });
}

NAGLE_HOOK int dup3(int fd, int target, int flags) noexcept {
  return duplicate_onto(fd, target, [=] { return REAL(dup3)(fd, target, flags); });
}

NAGLE_HOOK int fcntl(int fd, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  const int result = control_file(REAL(fcntl), fd, command, arguments);
  va_end(arguments);
  return result;
}

NAGLE_HOOK int fcntl64(int fd, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  const int result = control_file(REAL(fcntl64), fd, command, arguments);
  va_end(arguments);
  return result;
}

#if NAGLE_HAS_TIME64_NAMES
NAGLE_HOOK int __fcntl_time64(int fd, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  const int result = control_file(REAL(__fcntl_time64), fd, command, arguments);
  va_end(arguments);
  return result;
}
#endif
