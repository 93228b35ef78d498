// A batch that the kernel holds, in place of the process.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/relaxed.hpp"
#include "sys/clock.hpp"

namespace nagle::coalesce {

/// How the kernel is made to hold it.
enum class Hold : std::uint8_t {
  none,   ///< there is no batch, or it is in the buffer
  cork,   ///< TCP_CORK, which an ACK does not release as it does MSG_MORE
  more,   ///< MSG_MORE on each write; on a shared socket, a cork would outlive a writer that is killed
  nagle,  ///< the program's own algorithm, which needs no deadline; the batch only pushes its tail before a wait
};

/// The kernel sends full segments by itself, so what it holds must be asked. This says when. Only kind() and count()
/// may be called without the socket's lock.
class KernelHold {
 public:
  [[nodiscard]] Hold kind() const { return kind_; }

  void begin(Hold kind, std::size_t room, Time time) {
    reviewed(room, time);
    kind_ = kind;
  }
  void end() { kind_ = Hold::none; }

  /// Counts bytes that have joined. True if it is time for a review.
  bool count(std::size_t bytes) {
    return written_.fetch_add(static_cast<std::uint32_t>(bytes), std::memory_order_relaxed) + bytes >= room_;
  }
  /// Since the last review.
  [[nodiscard]] std::size_t written() const { return written_; }
  [[nodiscard]] Time last_review() const { return last_review_; }
  /// The next is due when `room` more bytes have joined.
  void reviewed(std::size_t room, Time time) {
    written_ = 0;
    room_ = static_cast<std::uint32_t>(room);
    last_review_ = time;
  }

 private:
  Time last_review_;
  std::atomic<std::uint32_t> written_{0};
  Relaxed<std::uint32_t> room_;
  Relaxed<Hold> kind_;
};

}  // namespace nagle::coalesce
