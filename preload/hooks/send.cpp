// The calls that send.
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "coalesce/copy.hpp"
#include "connection/descriptors.hpp"
#include "connection/setup.hpp"
#include "connection/traffic.hpp"
#include "hooks/time64.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

// A write falls through these steps, each a jump from the last, so that the first two need no stack frame.
// `Real{}(fd, data, size, rest...)` is the real call, and `rest` begins with its flags, if it has any.

constexpr int flags_in() { return 0; }
constexpr int flags_in(int flags, auto... /*unused*/) { return flags; }

template <class Real, class... Rest>
[[gnu::noinline]] ssize_t send_bytes_followed(int fd, const void* data, size_t size, Rest... rest) {
  const iovec part{const_cast<void*>(data), size};
  return send_followed(fd, {{&part, 1}, flags_in(rest...)}, [=] { return Real{}(fd, data, size, rest...); });
}

template <class Real, class... Rest>
[[gnu::noinline]] ssize_t send_bytes_held(Connection& connection, int fd, const void* data, size_t size, Rest... rest) {
  const ssize_t result = send_held(connection, fd, data, size, flags_in(rest...));
  return result != 0 ? result : send_bytes_followed<Real>(fd, data, size, rest...);
}

template <class Real, class... Rest>
[[gnu::noinline]] ssize_t send_then_finish(Connection& connection, adaptive::AfterWrite after, int fd, Rest... rest) {
  return finish_tracked(connection, fd, after, [=] { return Real{}(fd, rest...); });
}

/// For a connection with a lone_tracker. `Real{}(fd, rest...)` sends `size` bytes.
template <class Real, class... Rest>
[[gnu::always_inline]] inline ssize_t send_tracked(Connection& connection, adaptive::CallTracker& tracker, size_t size,
                                                   adaptive::Write kind, int fd, Rest... rest) {
  turn_to(fd);
  const adaptive::AfterWrite after = tracker.before_write(connection.socket, fd, size, kind);
  return after ? send_then_finish<Real>(connection, after, fd, rest...) : Real{}(fd, rest...);
}

template <class Real, class... Rest>
[[gnu::noinline]] ssize_t send_bytes_joined(int fd, const void* data, size_t size, Rest... rest) {
  Connection* connection = table::peek(fd).connection();
  if (connection == nullptr) return send_bytes_followed<Real>(fd, data, size, rest...);
  if (adaptive::CallTracker* tracker = lone_tracker(connection); tracker != nullptr && size - 1 < kLargestWhole)
    return send_tracked<Real>(*connection, *tracker, size, kind_of_write(flags_in(rest...)), fd, data, size, rest...);
  if (connection->pending.hold().kind() != coalesce::Hold::none)
    return send_bytes_held<Real>(*connection, fd, data, size, rest...);
  if (connection->pending.append(fd, size, [=](char* to) { std::memcpy(to, data, size); }))
    return static_cast<ssize_t>(size);
  return send_bytes_followed<Real>(fd, data, size, rest...);
}

template <class Real, class... Rest>
[[gnu::always_inline]] inline ssize_t send_bytes(Real real, int fd, const void* data, size_t size, Rest... rest) {
  const Slot slot = table::peek(fd);
  if (slot.is_plain()) return real(fd, data, size, rest...);
  if (!slot.is_known() || (flags_in(rest...) & ~Outgoing::kOrdinaryFlags) != 0 || !is_address(data)) [[unlikely]] {
    return send_bytes_followed<Real>(fd, data, size, rest...);
  }
  const auto copy = [=](char* to) __attribute__((always_inline)) { coalesce::copy_tiny(to, data, size); };
  if (size <= coalesce::kTiny && slot.connection()->pending.append_as_owner(fd, size, copy)) [[likely]]
    return static_cast<ssize_t>(size);
  return send_bytes_joined<Real>(fd, data, size, rest...);
}

/// `Real{}(fd, rest...)` sends `outgoing`.
template <class Real, class... Rest>
[[gnu::noinline]] ssize_t send_parts(Outgoing outgoing, int fd, Rest... rest) {
  Connection* connection = table::peek(fd).connection();
  if (const std::size_t size = connection != nullptr ? outgoing.size() : 0; size != 0) {
    if (adaptive::CallTracker* tracker = lone_tracker(connection); tracker != nullptr && size <= kLargestWhole)
      return send_tracked<Real>(*connection, *tracker, size, kind_of_write(outgoing.flags), fd, rest...);
    const auto copy = [&](char* to) { coalesce::gather(outgoing.parts, to); };
    if (connection->pending.append(fd, size, copy)) return static_cast<ssize_t>(size);
  }
  return send_followed(fd, outgoing, [=] { return Real{}(fd, rest...); });
}

template <class Real>
[[gnu::noinline]] ssize_t send_file_followed(int fd, int from, auto* offset, size_t size) {
  Connection* connection = table::peek(fd).connection();
  // `size` is only the most that it may send, and is often far more than it will.
  if (adaptive::CallTracker* tracker = lone_tracker(connection); tracker != nullptr && size - 1 < kLargestWhole)
    return send_tracked<Real>(*connection, *tracker, size, adaptive::Write::compound, fd, from, offset, size);
  return send_followed(fd, {}, [=] { return Real{}(fd, from, offset, size); });
}

template <class Real>
[[gnu::always_inline]] inline ssize_t send_file(Real real, int fd, auto... rest) {
  return table::peek(fd).is_plain() ? real(fd, rest...) : send_file_followed<Real>(fd, rest...);
}

ssize_t open_fast(int fd, const msghdr& message, Call call) {
  const bool is_whole = message.msg_iovlen == 1 && is_address(message.msg_iov);
  return connect_with(fd, static_cast<const sockaddr*>(message.msg_name), message.msg_namelen, call,
                      is_whole ? message.msg_iov->iov_len : SIZE_MAX);
}

template <class Real>
[[gnu::noinline]] ssize_t send_message_followed(int fd, const msghdr* message, int flags) {
  const auto call = [=] { return Real{}(fd, message, flags); };
  if (message->msg_controllen != 0) sending_descriptors(*message);
  if ((flags & MSG_FASTOPEN) != 0) return open_fast(fd, *message, call);
  if (message->msg_controllen != 0 || message->msg_name != nullptr) return send_in_order(fd, flags, call);
  return send_parts<Real>({{message->msg_iov, message->msg_iovlen}, flags}, fd, message, flags);
}

template <class Real>
[[gnu::always_inline]] inline ssize_t send_message(Real real, int fd, const msghdr* message, int flags) {
  const bool passes = !is_address(message) || (message->msg_controllen == 0 && table::peek(fd).is_plain());
  return passes ? real(fd, message, flags) : send_message_followed<Real>(fd, message, flags);
}

[[gnu::noinline]] ssize_t send_to_followed(int fd, const void* data, size_t size, int flags, const sockaddr* to,
                                           socklen_t length) {
  const auto call = [=] { return REAL(sendto)(fd, data, size, flags, to, length); };
  return (flags & MSG_FASTOPEN) != 0 ? connect_with(fd, to, length, call, size) : send_in_order(fd, flags, call);
}

int send_messages(int fd, const mmsghdr* messages, unsigned count, int flags, Call call) {
  const unsigned taken = is_address(messages) ? std::min<unsigned>(count, UIO_MAXIOV) : 0;
  for (const mmsghdr& message : std::span{messages, taken}) {
    if (message.msg_hdr.msg_controllen != 0) sending_descriptors(message.msg_hdr);
  }
  if ((flags & MSG_FASTOPEN) != 0 && taken > 0) return static_cast<int>(open_fast(fd, messages->msg_hdr, call));
  return static_cast<int>(send_in_order(fd, flags, call));
}

}  // namespace

NAGLE_HOOK ssize_t write(int fd, const void* data, size_t size) { return send_bytes(REAL(write), fd, data, size); }

NAGLE_HOOK ssize_t send(int fd, const void* data, size_t size, int flags) {
  return send_bytes(REAL(send), fd, data, size, flags);
}

NAGLE_HOOK ssize_t sendto(int fd, const void* data, size_t size, int flags, const sockaddr* to, socklen_t length) {
  if (to == nullptr || table::peek(fd).is_plain()) return send_bytes(REAL(sendto), fd, data, size, flags, to, length);
  return send_to_followed(fd, data, size, flags, to, length);
}

NAGLE_HOOK ssize_t writev(int fd, const iovec* parts, int count) {
  if (table::peek(fd).is_plain()) return REAL(writev)(fd, parts, count);
  return send_parts<decltype(REAL(writev))>({{parts, static_cast<unsigned>(count)}}, fd, parts, count);
}

NAGLE_HOOK ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  return send_message(REAL(sendmsg), fd, message, flags);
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
  return send_file(REAL(sendfile), fd, from, offset, size);
}

NAGLE_HOOK ssize_t sendfile64(int fd, int from, off64_t* offset, size_t size) noexcept {
  return send_file(REAL(sendfile64), fd, from, offset, size);
}

NAGLE_HOOK ssize_t splice(int from, off64_t* from_offset, int fd, off64_t* offset, size_t size, unsigned flags) {
  const auto call = [=] { return REAL(splice)(from, from_offset, fd, offset, size, flags); };
  const auto ordered = [=] { return send_in_order(fd, 0, call); };
  return passes_input(from) ? ordered() : receive_followed(from, 0, ordered);
}

#if NAGLE_HAS_TIME64_NAMES
NAGLE_HOOK ssize_t __sendmsg64(int fd, const msghdr* message, int flags) {
  return send_message(REAL(__sendmsg64), fd, message, flags);
}

NAGLE_HOOK int __sendmmsg64(int fd, mmsghdr* messages, unsigned count, int flags) {
  return send_messages(fd, messages, count, flags, [=] { return REAL(__sendmmsg64)(fd, messages, count, flags); });
}
#endif
