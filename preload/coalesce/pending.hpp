// A connection's batch: the small writes that wait to be joined, from the first until they are flushed.
//
// Two things guard it. The right to append lets its owner copy bytes in at the buffer's end. It is only ever tried,
// never awaited, since a signal handler may find it taken by the very call that it interrupted. The socket's lock lets
// its owner send what is in the buffer, even during another's copy, which shows only once it is whole. PendingWrites
// offers what needs no lock, and PendingGuard all the rest.
#pragma once

#include <sys/uio.h>

#include <bit>
#include <optional>
#include <span>

#include "coalesce/kernel_hold.hpp"
#include "coalesce/owner_thread.hpp"
#include "coalesce/predictor.hpp"
#include "coalesce/writers.hpp"
#include "socket/socket.hpp"

namespace nagle::coalesce {

/// Nagle's algorithm sends one small packet in a round trip. Unless that is short, a cork saves too few to pay for
/// the thread that its deadline needs.
bool nagle_joins_enough(const Socket& socket, int fd);

class PendingWrites {
 public:
  static constexpr int kNone = -1;

  explicit PendingWrites(Socket& socket) : socket_(socket) {}

  /// For another socket. No batch is open then, since one keeps its record from being reused.
  void reset();
  /// Drops the parent's batch.
  void restart_in_child();

  [[nodiscard]] Socket& socket() const { return socket_; }
  BatchPredictor& predictor() { return predictor_; }

  [[nodiscard]] Coalesce mode() const { return mode_; }
  /// A batch that is open goes on to its end.
  void set_mode(Coalesce mode, int fd);
  /// Whether a mode other than `off` was ever set.
  [[nodiscard]] bool was_enabled() const { return was_enabled_; }
  static bool any_was_enabled() { return any_was_enabled_; }

  [[nodiscard]] bool active() const { return place_.load(std::memory_order_acquire) != kNone; }
  [[nodiscard]] const KernelHold& hold() const { return hold_; }
  [[nodiscard]] Time deadline() const { return deadline_; }
  /// Whether the buffer is empty and closed to appends.
  [[nodiscard]] bool is_drained() const { return is_drained_; }
  [[nodiscard]] bool has_bytes_of_this_thread() const { return writers_.has_this_thread(); }
  /// The largest write that starts a batch.
  [[nodiscard]] std::size_t largest_write() const;

  /// Counts a write of this thread's that joins the batch without a copy.
  void join() {
    writers_.add_this_thread();
    writes_.add(1);
  }
  /// Counts bytes that went to the kernel's hold. True if it is time for review_hold.
  bool count_held(std::size_t bytes) {
    return hold_.count(bytes) || (hold_.kind() == Hold::nagle && writes_ >= 4 && std::has_single_bit(writes_.get()));
  }

  /// The error of a deferred send, or 0. The program hears of it once.
  [[nodiscard]] int error() const { return error_; }
  int take_error() { return error_.load(std::memory_order_relaxed) != 0 ? error_.exchange(0) : 0; }
  void defer_error(int error) { error_ = error; }

  /// Whether a write to `fd` could go straight into the buffer.
  [[nodiscard]] bool takes_appends(int fd) const { return append_fd_.load(std::memory_order_relaxed) == fd; }

  /// Has `copy_to(address)` add `size` bytes to a buffer that is biased to this thread. False if that is not enough.
  template <class Copy>
  [[gnu::always_inline]] bool append_as_owner(int fd, std::size_t size, Copy copy_to) {
    return OwnerThread::with_note(
        this, [&](const OwnerThread* self) __attribute__((always_inline)) { return copy_in(self, fd, size, copy_to); });
  }

  /// The same for any buffer.
  template <class Copy>
  [[gnu::always_inline]] bool append(int fd, std::size_t size, Copy copy_to) {
    if (!takes_appends(fd)) return false;
    if (owner_ != nullptr) return append_as_owner(fd, size, copy_to);
    if (appending_.exchange(true, std::memory_order_acquire)) return false;
    const bool done = copy_in(nullptr, fd, size, copy_to);
    appending_.store(false, std::memory_order_release);
    return done;
  }

 private:
  friend class PendingGuard;

  template <class Copy>
  [[gnu::always_inline]] bool copy_in(const OwnerThread* owner, int fd, std::size_t size, Copy copy_to) {
    if (append_fd_.load(std::memory_order_acquire) != fd || owner_ != owner) [[unlikely]]
      return false;
    const std::uint32_t end = end_.load(std::memory_order_relaxed);
    if (size - 1 >= largest_ || end + size >= limit_ || !writers_.has_this_thread()) [[unlikely]]
      return false;
    copy_to(buffer_ + end);
    end_.store(end + static_cast<std::uint32_t>(size), std::memory_order_release);
    writes_.add(1);
    return true;
  }

  static inline constinit Relaxed<bool> any_was_enabled_;

  // What an append touches comes first, to share a cache line.
  std::atomic<bool> appending_{false};  ///< the right to append, unless the buffer is biased
  std::atomic<bool> is_drained_{true};
  bool unpushed_ = false;              ///< the buffer's bytes were sent with MSG_MORE
  std::atomic<int> append_fd_{kNone};  ///< the one descriptor whose writes may go straight into the buffer
  Writers writers_;
  Relaxed<std::uint32_t> writes_;
  std::atomic<std::uint32_t> end_{0};  ///< of the bytes in the buffer
  std::uint32_t start_ = 0;            ///< of those not yet sent
  std::uint32_t limit_ = 0;            ///< of `end_`
  std::uint32_t largest_ = 0;          ///< largest_write(), when the buffer was opened
  char* buffer_ = nullptr;
  Relaxed<OwnerThread*> owner_;

  int fd_ = kNone;                 ///< to send with
  std::atomic<int> place_{kNone};  ///< in the pool
  Relaxed<Time> deadline_;
  Time last_progress_;  ///< when the buffer was opened, or the kernel last took a part of it
  std::atomic<int> error_{0};
  std::uint32_t room_ = 0;  ///< how much more the kernel is known to take without blocking
  KernelHold hold_;
  Socket& socket_;
  BatchPredictor predictor_;
  Relaxed<Coalesce> mode_;
  Relaxed<bool> was_enabled_;
  bool copy_timed_out_ = false;
};

enum class Sent : std::uint8_t {
  all,    ///< or they never will be, and PendingWrites::error says why
  stuck,  ///< the kernel has no room for the rest
};

/// Holds the socket's lock, and the right to append if that can be had. Nothing here blocks.
class PendingGuard {
 public:
  explicit PendingGuard(PendingWrites& pending);
  PendingGuard(const PendingGuard&) = delete;
  PendingGuard& operator=(const PendingGuard&) = delete;
  ~PendingGuard();

  /// Starts a batch, or makes an emptied one ready for more. False if it cannot take a write of `size` bytes.
  bool open(int fd, std::size_t size);
  /// Copies a write into the buffer, if it fits.
  bool add(int fd, std::span<const iovec> parts, std::size_t size);
  [[nodiscard]] bool is_full() const { return pending_.end_ == pending_.limit_; }

  /// Hands the buffer's bytes to the kernel. The batch goes on, but takes no more until it is opened again.
  Sent send(int flags = 0);
  /// Makes everything leave, and ends the batch unless a copy into it is under way.
  Sent flush();
  /// Asks how much the kernel holds, and flushes or gives the batch more time.
  void review_hold(int fd);
  /// Gives up on the bytes that are stuck, and resets the connection.
  void abandon(int error);

  /// Where stuck bytes wait for room, and when the kernel last took some.
  [[nodiscard]] int fd() const { return pending_.fd_; }
  [[nodiscard]] Time last_progress() const { return pending_.last_progress_; }

  /// Whether another thread may be in the middle of a write that will count as accepted.
  [[nodiscard]] bool rival_may_be_copying() const {
    const OwnerThread* owner = pending_.owner_;
    return !exclusive_ && pending_.active() && !pending_.copy_timed_out_ &&
           (owner == nullptr || owner != OwnerThread::current());
  }
  /// That thread has most likely jumped out of its copy, so nobody waits for it again.
  void give_up_on_copy() { pending_.copy_timed_out_ = true; }
  /// Whether a descriptor turned out to mean another file now.
  [[nodiscard]] bool found_stale_descriptor() const { return !genuine_; }

 private:
  bool revoke_bias();
  bool verify(int fd);
  bool is_out_of_reach();
  bool begin(int fd);
  bool nagle_is_enough(int fd);
  bool open_hold(int fd);
  bool open_buffer(int fd, std::size_t size, OwnerThread* owner);
  Sent send_buffer(int flags);
  void end();

  PendingWrites& pending_;
  Socket& socket_;
  bool owes_reference_ = false;  ///< given back after the lock, since that may free the record
  std::optional<LockGuard> lock_;
  bool took_flag_;
  bool exclusive_;
  int verified_fd_ = PendingWrites::kNone;
  bool genuine_ = true;
  bool has_sent_ = false;  ///< the kernel has just taken a whole buffer
  std::size_t lost_ = 0;
};

}  // namespace nagle::coalesce
