// What coalescing makes of a write.
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <span>

#include "runtime/pages.hpp"
#include "socket/connection.hpp"

namespace nagle::coalesce {

/// A call that sends. With no parts it is one whose bytes cannot be held, such as sendfile.
struct Outgoing {
  /// Any other flag changes what the call means.
  static constexpr int kOrdinaryFlags = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE;

  std::span<const iovec> parts{};
  int flags = 0;

  /// The number of bytes, or 0 if the call is not an ordinary write. What is plainly invalid is left to the kernel.
  [[nodiscard]] std::size_t size() const {
    if ((flags & ~kOrdinaryFlags) != 0 || parts.size() > UIO_MAXIOV || !is_address(parts.data())) return 0;
    std::size_t total = 0;
    for (const iovec& part : parts) {
      if (part.iov_len > INT32_MAX - total || (part.iov_len != 0 && !is_address(part.iov_base))) return 0;
      total += part.iov_len;
    }
    return total;
  }
};

struct Answer {
  enum class Kind : std::uint8_t {
    pass,      ///< make the real call; nothing is held that it could overtake
    corked,    ///< make the real call, then call corked_write_done
    buffered,  ///< the write is done
    failed,
  };

  Kind kind;
  int error = 0;
};

/// `size` is outgoing.size().
Answer offer(Connection& connection, int fd, const Outgoing& outgoing, std::size_t size);
void corked_write_done(Connection& connection, int fd, std::size_t written);

/// The error of a deferred send, or 0. The program hears of it once.
inline int take_error(Connection& connection) {
  std::atomic<int>& error = connection.hold.error;
  return error.load(std::memory_order_relaxed) != 0 ? error.exchange(0) : 0;
}

}  // namespace nagle::coalesce
