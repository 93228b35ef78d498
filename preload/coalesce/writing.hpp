// What coalescing makes of a write.
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <span>

#include "coalesce/pending.hpp"
#include "sys/pages.hpp"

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
    pass,      ///< make the real call; nothing is pending that it could overtake
    stale,     ///< the same, and the descriptor no longer means this socket
    held,      ///< make the real call with the hold's flags, then call kernel_took
    buffered,  ///< the write is done
    failed,
  };

  Kind kind;
  int error = 0;
  Hold hold = Hold::none;  ///< that the write joins
};

/// `size` is outgoing.size().
Answer offer(PendingWrites& pending, int fd, const Outgoing& outgoing, std::size_t size);

/// What a write needs to join a batch that the kernel holds.
constexpr int flags_for(Hold hold) { return hold == Hold::more ? MSG_MORE : 0; }
/// A write has joined one.
void kernel_took(PendingWrites& pending, int fd, std::size_t written, Hold joined);

}  // namespace nagle::coalesce
