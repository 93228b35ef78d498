// The calls that send.
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "hooks/descriptors.hpp"
#include "hooks/real.hpp"
#include "hooks/time64.hpp"
#include "hooks/traffic.hpp"

using namespace nagle;
using namespace nagle::hooks;

namespace {

template <class Function>
[[gnu::noinline]] ssize_t send_bytes_followed(int fd, const void* data, size_t size, int flags, Function call) {
  const iovec part{const_cast<void*>(data), size};
  return send_followed(fd, {{&part, 1}, flags}, call);
}

template <class Function>
[[gnu::always_inline]] inline ssize_t send_bytes(int fd, const void* data, size_t size, int flags, Function call) {
  const Slot slot = table::peek(fd);
  if (slot.is_plain()) return call();
  const auto copy = [=](char* to) { coalesce::copy_bytes(to, data, size); };
  if (slot.is_known() && (flags & ~Outgoing::kOrdinaryFlags) == 0 && Outgoing::is_address(data) &&
      coalesce::append(slot.connection()->hold, fd, size, copy)) [[likely]] {
    return static_cast<ssize_t>(size);
  }
  return send_bytes_followed(fd, data, size, flags, call);
}

[[gnu::noinline]] ssize_t send_parts_followed(int fd, const Outgoing& outgoing, Call call) {
  Connection* connection = table::peek(fd).connection();
  if (connection != nullptr && connection->hold.append_fd == fd) {
    const std::size_t size = outgoing.size();
    const auto copy = [&](char* to) { coalesce::gather(outgoing.parts, to); };
    if (coalesce::append(connection->hold, fd, size, copy)) return static_cast<ssize_t>(size);
  }
  return send_followed(fd, outgoing, call);
}

template <class Function>
[[gnu::always_inline]] inline ssize_t send_message(int fd, const msghdr* message, int flags, Function call) {
  if (!Outgoing::is_address(message)) return call();
  if (message->msg_controllen != 0) {
    sending_descriptors(*message);
  } else if (table::peek(fd).is_plain()) {
    return call();
  }
  if ((flags & MSG_FASTOPEN) != 0) {
    return connect_and_send(fd, static_cast<const sockaddr*>(message->msg_name), message->msg_namelen, call);
  }
  if (message->msg_controllen != 0 || message->msg_name != nullptr) return send_in_order(fd, flags, call);
  return send_parts_followed(fd, {{message->msg_iov, message->msg_iovlen}, flags}, call);
}

int send_messages(int fd, const mmsghdr* messages, unsigned count, int flags, Call call) {
  const unsigned taken = Outgoing::is_address(messages) ? std::min<unsigned>(count, UIO_MAXIOV) : 0;
  for (const mmsghdr& message : std::span{messages, taken}) {
    if (message.msg_hdr.msg_controllen != 0) sending_descriptors(message.msg_hdr);
  }
  return static_cast<int>(send_in_order(fd, flags, call));
}

}  // namespace

NAGLE_HOOK ssize_t write(int fd, const void* data, size_t size) {
  return send_bytes(fd, data, size, 0, [=] { return REAL(write)(fd, data, size); });
}

NAGLE_HOOK ssize_t send(int fd, const void* data, size_t size, int flags) {
  return send_bytes(fd, data, size, flags, [=] { return REAL(send)(fd, data, size, flags); });
}

NAGLE_HOOK ssize_t sendto(int fd, const void* data, size_t size, int flags, const sockaddr* to, socklen_t length) {
  const auto call = [=] { return REAL(sendto)(fd, data, size, flags, to, length); };
  if (to == nullptr) return send_bytes(fd, data, size, flags, call);
  return (flags & MSG_FASTOPEN) != 0 ? connect_and_send(fd, to, length, call) : send_in_order(fd, flags, call);
}

NAGLE_HOOK ssize_t writev(int fd, const iovec* parts, int count) {
  const auto call = [=] { return REAL(writev)(fd, parts, count); };
  return table::peek(fd).is_plain() ? call() : send_parts_followed(fd, {{parts, static_cast<unsigned>(count)}}, call);
}

NAGLE_HOOK ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  return send_message(fd, message, flags, [=] { return REAL(sendmsg)(fd, message, flags); });
}

NAGLE_HOOK int sendmmsg(int fd, mmsghdr* messages, unsigned count, int flags) {
  return send_messages(fd, messages, count, flags, [=] { return REAL(sendmmsg)(fd, messages, count, flags); });
}

// With an offset of -1 these work on a socket.
NAGLE_HOOK ssize_t pwritev2(int fd, const iovec* parts, int count, off_t offset, int flags) {
  return send_in_order(fd, (flags & RWF_NOWAIT) != 0 ? MSG_DONTWAIT : 0,
                       [=] { return REAL(pwritev2)(fd, parts, count, offset, flags); });
}

NAGLE_HOOK ssize_t pwritev64v2(int fd, const iovec* parts, int count, off64_t offset, int flags) {
  return send_in_order(fd, (flags & RWF_NOWAIT) != 0 ? MSG_DONTWAIT : 0,
                       [=] { return REAL(pwritev64v2)(fd, parts, count, offset, flags); });
}

NAGLE_HOOK ssize_t sendfile(int fd, int from, off_t* offset, size_t size) noexcept {
  return send_in_order(fd, 0, [=] { return REAL(sendfile)(fd, from, offset, size); });
}

NAGLE_HOOK ssize_t sendfile64(int fd, int from, off64_t* offset, size_t size) noexcept {
  return send_in_order(fd, 0, [=] { return REAL(sendfile64)(fd, from, offset, size); });
}

NAGLE_HOOK ssize_t splice(int from, off64_t* from_offset, int fd, off64_t* offset, size_t size, unsigned flags) {
  const auto call = [=] { return REAL(splice)(from, from_offset, fd, offset, size, flags); };
  return receive(from, 0, [=] { return send_in_order(fd, 0, call); });
}

#if NAGLE_HAS_TIME64_NAMES
NAGLE_HOOK ssize_t __sendmsg64(int fd, const msghdr* message, int flags) {
  return send_message(fd, message, flags, [=] { return REAL(__sendmsg64)(fd, message, flags); });
}

NAGLE_HOOK int __sendmmsg64(int fd, mmsghdr* messages, unsigned count, int flags) {
  return send_messages(fd, messages, count, flags, [=] { return REAL(__sendmmsg64)(fd, messages, count, flags); });
}
#endif
