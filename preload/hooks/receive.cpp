// The calls that receive. The __*_chk names are what _FORTIFY_SOURCE turns them into.
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "connection/descriptors.hpp"
#include "connection/traffic.hpp"
#include "hooks/time64.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

template <class Real>
[[gnu::noinline]] ssize_t receive_with_control(int fd, msghdr* message, int flags) {
  const ssize_t result = receive(flags, Real{}, fd, message, flags);
  if (result >= 0 && message->msg_controllen != 0) received_descriptors(*message);
  return result;
}

template <class Real>
[[gnu::always_inline]] inline ssize_t receive_message(Real real, int fd, msghdr* message, int flags) {
  if (is_address(message) && message->msg_controllen != 0) return receive_with_control<Real>(fd, message, flags);
  return receive(flags, real, fd, message, flags);
}

int receive_messages(int fd, const mmsghdr* messages, int flags, Call call) {
  // Unless told otherwise, it waits until every message is filled.
  ssize_t count = 0;
  const ssize_t bytes = receive_followed(fd, (flags & MSG_WAITFORONE) != 0 ? flags : flags | MSG_WAITALL, [&] {
    count = call();
    ssize_t total = std::min<ssize_t>(count, 0);
    for (ssize_t index = 0; index < count; ++index) total += static_cast<ssize_t>(messages[index].msg_len);
    return total;
  });
  if (bytes < 0) return -1;
  for (ssize_t index = 0; index < count; ++index) {
    if (messages[index].msg_hdr.msg_controllen != 0) received_descriptors(messages[index].msg_hdr);
  }
  return static_cast<int>(count);
}

}  // namespace

NAGLE_HOOK ssize_t read(int fd, void* data, size_t size) { return receive(0, REAL(read), fd, data, size); }

NAGLE_HOOK ssize_t __read_chk(int fd, void* data, size_t size, size_t room) {
  return receive(0, REAL(__read_chk), fd, data, size, room);
}

NAGLE_HOOK ssize_t readv(int fd, const iovec* parts, int count) { return receive(0, REAL(readv), fd, parts, count); }

NAGLE_HOOK ssize_t recv(int fd, void* data, size_t size, int flags) {
  return receive(flags, REAL(recv), fd, data, size, flags);
}

NAGLE_HOOK ssize_t __recv_chk(int fd, void* data, size_t size, size_t room, int flags) {
  return receive(flags, REAL(__recv_chk), fd, data, size, room, flags);
}

NAGLE_HOOK ssize_t recvfrom(int fd, void* data, size_t size, int flags, sockaddr* from, socklen_t* length) {
  return receive(flags, REAL(recvfrom), fd, data, size, flags, from, length);
}

NAGLE_HOOK ssize_t __recvfrom_chk(int fd, void* data, size_t size, size_t room, int flags, sockaddr* from,
                                  socklen_t* length) {
  return receive(flags, REAL(__recvfrom_chk), fd, data, size, room, flags, from, length);
}

NAGLE_HOOK ssize_t recvmsg(int fd, msghdr* message, int flags) {
  return receive_message(REAL(recvmsg), fd, message, flags);
}

NAGLE_HOOK int recvmmsg(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout) {
  return receive_messages(fd, messages, flags, [=] { return REAL(recvmmsg)(fd, messages, count, flags, timeout); });
}

#if NAGLE_HAS_TIME64_NAMES
NAGLE_HOOK ssize_t __recvmsg64(int fd, msghdr* message, int flags) {
  return receive_message(REAL(__recvmsg64), fd, message, flags);
}

NAGLE_HOOK int __recvmmsg64(int fd, mmsghdr* messages, unsigned count, int flags, Span64* timeout) {
  return receive_messages(fd, messages, flags, [=] { return REAL(__recvmmsg64)(fd, messages, count, flags, timeout); });
}
#endif
