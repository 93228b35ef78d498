// Predicts whether more writes will follow soon enough to be joined. A wrong guess costs time, never bytes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/relaxed.hpp"
#include "sys/clock.hpp"

namespace nagle::coalesce {

/// `nodelay` is whether the socket has TCP_NODELAY.
class BatchPredictor {
 public:
  /// Notes a write made while none is pending, and says whether a batch should begin with it.
  /// A few writes are a request or a keystroke, so it takes a run that would have paid, unless the last batch did.
  bool wrote(Time time, Duration delay, bool nodelay) {
    const int run = time - last_write_.get() < delay ? std::min(run_ + 1, UINT8_MAX) : 1;
    run_ = static_cast<std::uint8_t>(run);
    last_write_ = time;
    if (const std::uint16_t left = skip_; left > 0) {
      skip_ = static_cast<std::uint16_t>(left - 1);
      return false;
    }
    return eager_ || pays(static_cast<std::uint32_t>(run), nodelay);
  }

  void batch_ended(std::uint32_t writes, bool nodelay) {
    constexpr int kMostMisses = 12;
    const bool paid = pays(writes, nodelay);
    if (paid) misses_ = 0;
    // A batch that began late in its run is given one more try, from the first write.
    eager_ = paid || (!eager_ && misses_ == 0);
    if (eager_) return;
    misses_ = static_cast<std::uint8_t>(std::min(misses_ + 1, kMostMisses));
    skip_ = static_cast<std::uint16_t>(1U << misses_);
  }

  /// The attempt cost system calls, so the next writes make none.
  void could_not_begin() { skip_ = 64; }

  /// What follows an answer is a new request. Under Nagle's algorithm each gets its chance, since a stall costs 40 ms.
  void input_arrived(bool nodelay) {
    last_write_ = Time{};
    if (nodelay) return;
    skip_ = 0;
    misses_ = 0;
  }

  /// Whether the peer has sent nothing since note_input. The kernel counts even what no hook has read.
  [[nodiscard]] bool peer_is_silent(std::uint32_t segments_in) const {
    return !has_noted_input_ || segments_seen_ == static_cast<std::uint16_t>(segments_in);
  }
  void note_input(std::uint32_t segments_in) {
    segments_seen_ = static_cast<std::uint16_t>(segments_in);
    has_noted_input_ = true;
  }

  void reset() {
    input_arrived(false);
    has_noted_input_ = false;
    eager_ = false;
  }

 private:
  /// A batch takes about ten system calls, which is the price of four small packets. Under Nagle's algorithm it pays
  /// from two writes on, since the second might have waited for a delayed ACK.
  static bool pays(std::uint32_t writes, bool nodelay) { return writes >= (nodelay ? 5U : 2U); }

  Relaxed<Time> last_write_;
  Relaxed<std::uint16_t> skip_;
  Relaxed<std::uint16_t> segments_seen_;
  Relaxed<std::uint8_t> run_;  ///< writes in a row, with no input or pause between
  Relaxed<std::uint8_t> misses_;
  Relaxed<bool> eager_;
  Relaxed<bool> has_noted_input_;
};

}  // namespace nagle::coalesce
