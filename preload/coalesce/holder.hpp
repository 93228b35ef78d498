// The steps in the life of a hold, and the rules that keep them apart.
//
// Two things guard a Hold. `appending` is only ever tried, never awaited, since a signal handler may find it taken by
// the very call that it interrupted. It lets its owner copy bytes in at `end`. The connection's lock lets its owner
// send the bytes from `start` to `end`, even during someone's copy, which shows only once it is whole. Whatever else
// changes a hold needs both. A hold that is lent to one thread (writer.hpp) uses that thread's note for `appending`.
#pragma once

#include <sys/uio.h>

#include <cstring>
#include <span>

#include "coalesce/writer.hpp"
#include "socket/connection.hpp"

namespace nagle::coalesce {

/// The copy itself, for a thread that has the right to append.
template <class Copy>
[[gnu::always_inline]] inline bool append_as(const Borrower* borrower, Hold& hold, int fd, std::size_t size,
                                             Copy copy_to) {
  if (hold.append_fd.load(std::memory_order_acquire) != fd || hold.borrower != borrower) [[unlikely]]
    return false;
  const std::uint32_t end = hold.end.load(std::memory_order_relaxed);
  if (size - 1 >= hold.largest || end + size >= hold.limit || (hold.writers & writer_bit) == 0) [[unlikely]]
    return false;
  copy_to(hold.buffer + end);
  hold.end.store(end + static_cast<std::uint32_t>(size), std::memory_order_release);
  hold.writes = 2;  // at least, which is all that the habit asks
  return true;
}

/// The fastest path of `buffer`: the hold is lent to this thread.
template <class Copy>
[[gnu::always_inline]] inline bool append_to_lent(Hold& hold, int fd, std::size_t size, Copy copy_to) {
  Borrower* self = own_borrower;
  if (self == nullptr || self->copying_into.load(std::memory_order_relaxed) != nullptr) [[unlikely]]
    return false;
  self->copying_into.store(&hold, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const bool done = append_as(self, hold, fd, size, copy_to);
  self->copying_into.store(nullptr, std::memory_order_release);
  return done;
}

/// False if the write needs more than a copy.
template <class Copy>
[[gnu::always_inline]] inline bool append(Hold& hold, int fd, std::size_t size, Copy copy_to) {
  if (hold.append_fd.load(std::memory_order_relaxed) != fd) return false;
  if (hold.borrower != nullptr) return append_to_lent(hold, fd, size, copy_to);
  if (hold.appending.exchange(true, std::memory_order_acquire)) return false;
  const bool done = append_as(nullptr, hold, fd, size, copy_to);
  hold.appending.store(false, std::memory_order_release);
  return done;
}

/// Up to this size, calling memcpy would take longer than the copy.
inline constexpr std::size_t kTiny = 64;

template <std::size_t Width = kTiny / 2>
[[gnu::always_inline]] inline void copy_tiny(char* to, const void* data, std::size_t size) {
  if (size >= Width) [[likely]] {
    std::memcpy(to, data, Width);
    std::memcpy(to + size - Width, static_cast<const char*>(data) + size - Width, Width);
  } else if constexpr (Width > 1) {
    copy_tiny<Width / 2>(to, data, size);
  }
}

inline void gather(std::span<const iovec> parts, char* to) {
  for (const iovec& part : parts) {
    if (part.iov_len <= kTiny) {
      copy_tiny(to, part.iov_base, part.iov_len);
    } else {
      std::memcpy(to, part.iov_base, part.iov_len);
    }
    to += part.iov_len;
  }
}

/// The largest write that is held. Beyond it a copy costs more than it saves, and that comes sooner where Nagle's
/// algorithm joins packets anyway.
inline std::size_t largest_held(const Connection& connection) {
  const std::size_t size = connection.policy().coalesce_size();
  return std::min(size - 1, std::max<std::size_t>(size, 64 * 1024) / (connection.nagle_on ? 16 : 4));
}

/// Sends what the kernel keeps back for Nagle's algorithm. Call it with the connection's lock.
void push(int fd);

enum class Sent : std::uint8_t {
  all,    ///< or they never will be, and Hold::error says why
  stuck,  ///< the kernel has no room for the rest
};

/// Access to a connection's hold for a moment, with signals blocked. Nothing here blocks.
class Holder {
 public:
  explicit Holder(Connection& connection);
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;
  ~Holder();

  /// Starts a hold, or makes an emptied one ready for more. False if it cannot take a write of `size` bytes.
  bool open(int fd, std::size_t size);
  /// Copies a write into the buffer, if it fits.
  bool add(int fd, std::span<const iovec> parts, std::size_t size);
  [[nodiscard]] bool is_full() const { return hold_.end == hold_.limit; }

  /// Hands the buffer's bytes to the kernel. The hold goes on, but takes no more until it is opened again.
  Sent send(int flags = 0);
  /// Makes everything leave, and ends the hold unless a copy into it is under way.
  Sent release();
  /// Gives up on the bytes that are stuck, and on the connection.
  void abandon(int error);

  /// Whether a write of another thread may have begun, and will yet count as accepted.
  [[nodiscard]] bool rival_may_be_copying() const {
    return !exclusive_ && hold_.active() && (hold_.borrower == nullptr || hold_.borrower != own_borrower);
  }
  /// False if the descriptor turned out to be another file now.
  [[nodiscard]] bool is_genuine() const { return genuine_.value_or(true); }

 private:
  bool recall_from_borrower();
  bool verify(int fd);
  bool is_out_of_reach();
  bool begin(int fd);
  bool open_buffer(int fd, std::size_t size, Borrower* borrower);
  Sent send_buffer(int flags);
  void end();

  Connection& connection_;
  Hold& hold_;
  bool owes_reference_ = false;  ///< given back after the lock, since that may free the record
  std::optional<Section> section_;
  bool took_flag_;
  bool exclusive_;
  int verified_fd_ = Hold::kNone;
  std::optional<bool> genuine_;
  std::size_t lost_ = 0;
};

}  // namespace nagle::coalesce
