// Whether a program is sending a one-way stream, which Nagle's algorithm can join without holding anybody up. It makes
// no system call.
//
//   a run of writes --long enough, and faster than the ACKs--> a stream --a pause or an answer--> no run
//
// The end of a long request looks the same, and Nagle's algorithm may delay it. So a run must outlast that delay
// several times over. After one that was answered, or whose end left late, the next must be four times as long.
#pragma once

#include <algorithm>

#include "auto/stall.hpp"
#include "runtime/relaxed.hpp"

namespace nagle::adaptive {

class Stream {
 public:
  /// What the kernel says of the connection.
  struct Path {
    Duration min_rtt;
    bool has_backlog;  ///< a segment or more waits for the network
    Duration idle;     ///< since it last sent data
  };
  enum class Verdict : std::uint8_t { none, began, paused };

  void reset() {
    restart();
    length_ms_ = 0;
    least_ms_ = kLeastMs;
    patience_ms_ = 1;
  }

  [[nodiscard]] bool is_on() const { return is_on_; }
  [[nodiscard]] std::uint32_t writes() const { return writes_; }
  [[nodiscard]] std::uint32_t bytes() const { return bytes_; }
  [[nodiscard]] Duration length() const { return last_write_.get() - start_.get(); }
  /// When the program will have paused, unless it writes again.
  [[nodiscard]] Time pause_at() const { return last_write_.get() + patience(); }
  /// When to ask has_paused next. A backlog may last for hours, so that is then ever less often.
  [[nodiscard]] Time next_look(Time time) const {
    return time <= pause_at() ? pause_at() : time + (time - last_write_.get());
  }

  /// Counts a write. False while the run is too short to be worth the clock.
  bool count(std::size_t size) {
    constexpr std::uint32_t kMost = 1U << 30;
    writes_ = std::min(writes_ + 1, kMost);
    bytes_ = std::min(bytes_ + static_cast<std::uint32_t>(std::min<std::size_t>(size, kMost)), kMost);
    return weight() >= kLongestRequest;
  }

  /// The counted write is made at `time`. `look()` gives the Path, and is called only when there is something to judge.
  template <class Look>
  Verdict wrote(Time time, Look look) {
    if (start_.get() == Time{}) {
      start_ = time;
      last_write_ = time;
      length_ms_ = 0;
      judged_at_ms_ = least_ms_.get();
    }
    const bool is_ripe = !is_on_ && time - start_.get() >= std::chrono::milliseconds{judged_at_ms_};
    const bool needs_look = is_ripe || time > pause_at();
    const Path path = needs_look ? look() : Path{};
    if (needs_look && has_paused(time, path)) return Verdict::paused;
    last_write_ = time;
    if (!is_ripe) return Verdict::none;
    // The kernel joins only writes that come before the ACK for the last.
    const Duration gap = length() / std::max(writes_ - std::min<std::uint32_t>(writes_, kLongestRequest), 1U);
    const bool would_gain = path.has_backlog || gap <= std::max<Duration>(path.min_rtt / 2, kLoopbackGap);
    is_on_ = would_gain && length() >= 2 * path.min_rtt;
    postpone();
    return is_on_ ? Verdict::began : Verdict::none;
  }

  /// A program whose bytes wait for the network has not paused, however long it waits with them.
  bool has_paused(Time time, const Path& path) {
    const auto half = std::chrono::duration_cast<std::chrono::milliseconds>(path.min_rtt / 2).count();
    patience_ms_ = static_cast<std::uint8_t>(std::clamp<std::int64_t>(half, 1, 25));
    // One that waits for room is woken only as the last of them leave. Small writes tell nothing by leaving late, since
    // that is what Nagle's algorithm does to them.
    const bool is_bulk = bytes_ / kLargeWrite >= writes_;
    if (is_bulk && !path.has_backlog) last_write_ = std::max(last_write_.get(), time - path.idle);
    if (time <= pause_at() || path.has_backlog) return false;
    // No hook saw the program wait, so its last write stayed until the peer's ACK.
    if (is_on_ && time - path.idle - last_write_.get() >= kLeastLateness) require_longer_than(to_ms(length()));
    return true;
  }

  /// Whether this input is small enough to be a receipt, such as ssh's window update.
  [[nodiscard]] bool may_be_receipt(std::size_t size) const { return (input_ + size) * 256 <= bytes_; }
  /// Returns whether the run goes on. An answer acknowledges all that was sent. A receipt seldom does, except over
  /// loopback, so a few may do so once one has not.
  bool took_receipt(std::size_t size, bool is_sending) {
    constexpr std::uint8_t kTolerated = 16;
    if (!is_sending && tolerance_ == 0) return false;
    tolerance_ = is_sending ? kTolerated : static_cast<std::uint8_t>(std::max(tolerance_ - 1, 0));
    input_.add(static_cast<std::uint32_t>(size));
    // Old traffic counts ever less, so that a dialogue shows soon.
    if (bytes_ > 1U << 20) {
      writes_ = writes_ / 2;
      bytes_ = bytes_ / 2;
      input_ = input_ / 2;
    }
    return true;
  }

  /// It cannot be joined just now, and is judged again later.
  void postpone_joining() { is_on_ = false; }

  /// The run is over.
  void end() {
    if (is_on_) length_ms_ = to_ms(length());
    restart();
  }
  /// Call it after end().
  void was_answered() {
    if (length_ms_ == 0) return;
    require_longer_than(length_ms_);
    length_ms_ = 0;
  }

 private:
  /// A pause is noticed after a millisecond at best.
  static constexpr std::uint16_t kLeastMs = 8;
  /// Over loopback a packet costs the writer itself some microseconds, so joining pays while writes come this fast.
  static constexpr std::chrono::microseconds kLoopbackGap{100};

  static constexpr std::uint32_t kLargeWrite = 4096;

  [[nodiscard]] Duration patience() const { return std::chrono::milliseconds{patience_ms_}; }
  static std::uint16_t to_ms(Duration span) {
    return static_cast<std::uint16_t>(std::min<std::int64_t>(span / std::chrono::milliseconds{1}, 2000));
  }
  /// A large write counts as several.
  [[nodiscard]] std::uint32_t weight() const { return writes_ + bytes_ / kLargeWrite; }
  void require_longer_than(std::uint16_t ms) { least_ms_ = std::max(kLeastMs, static_cast<std::uint16_t>(4 * ms)); }
  void postpone() { judged_at_ms_ = static_cast<std::uint32_t>(length() / std::chrono::milliseconds{1}) + kLeastMs; }
  void restart() {
    for (auto* count : {&writes_, &bytes_, &input_}) *count = 0;
    start_ = Time{};
    tolerance_ = 0;
    is_on_ = false;
  }

  Relaxed<Time> start_;  ///< when the run grew long enough to be timed
  Relaxed<Time> last_write_;
  Relaxed<std::uint32_t> writes_;
  Relaxed<std::uint32_t> bytes_;
  Relaxed<std::uint32_t> input_;         ///< bytes of receipts
  Relaxed<std::uint32_t> judged_at_ms_;  ///< the run's length at which it is next judged
  Relaxed<std::uint16_t> least_ms_;
  Relaxed<std::uint16_t> length_ms_;  ///< of a stream that has just ended
  Relaxed<std::uint8_t> patience_ms_;
  Relaxed<std::uint8_t> tolerance_;
  Relaxed<bool> is_on_;
};

}  // namespace nagle::adaptive
