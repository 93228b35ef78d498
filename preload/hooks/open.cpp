// The common calls that hand out descriptors. If a socket was closed by a raw system call and its number comes back
// as a file, the file's bytes must not land in the socket's buffer.
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdarg>

#include "connection/descriptors.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

mode_t mode_for(int flags, va_list arguments) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

int opened_pair(int result, const int* fds) {
  if (result == 0) std::for_each(fds, fds + 2, opened);
  return result;
}

}  // namespace

NAGLE_HOOK int open(const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = mode_for(flags, arguments);
  va_end(arguments);
  return opened(REAL(open)(path, flags, mode));
}

NAGLE_HOOK int open64(const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = mode_for(flags, arguments);
  va_end(arguments);
  return opened(REAL(open64)(path, flags, mode));
}

NAGLE_HOOK int openat(int directory, const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = mode_for(flags, arguments);
  va_end(arguments);
  return opened(REAL(openat)(directory, path, flags, mode));
}

NAGLE_HOOK int openat64(int directory, const char* path, int flags, ...) {
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = mode_for(flags, arguments);
  va_end(arguments);
  return opened(REAL(openat64)(directory, path, flags, mode));
}

NAGLE_HOOK int creat(const char* path, mode_t mode) { return opened(REAL(creat)(path, mode)); }
NAGLE_HOOK int creat64(const char* path, mode_t mode) { return opened(REAL(creat64)(path, mode)); }

NAGLE_HOOK int pipe(int fds[2]) noexcept { return opened_pair(REAL(pipe)(fds), fds); }
NAGLE_HOOK int pipe2(int fds[2], int flags) noexcept { return opened_pair(REAL(pipe2)(fds, flags), fds); }

NAGLE_HOOK int socketpair(int domain, int type, int protocol, int fds[2]) noexcept {
  return opened_pair(REAL(socketpair)(domain, type, protocol, fds), fds);
}
