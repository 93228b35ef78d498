// When to push the end of a request past this end's Nagle. It makes no system call.
//
// Any write but a connection's first may be held, since a read does not show that the peer has acknowledged anything.
// The push comes when the program waits for input. Where no hook sees that wait, it comes after the write that is
// likely to be the request's last, or after each once a request has stalled.
#pragma once

#include "auto/request_length.hpp"
#include "auto/stall.hpp"

namespace nagle::adaptive {

class Pushes {
 public:
  /// Whether a hook will see the program wait for its answer.
  enum class Wait : std::uint8_t {
    seen,
    unknown,  ///< the process has threads, and none has read yet
    unseen,   ///< stdio or another thread reads
  };
  enum class Push : std::uint8_t { none, before_wait, at_once };

  void reset() {
    request_.reset();
    for (auto* count : {&writes_, &run_, &pushes_}) *count = 0;
    doubts_ = kDoubts;
    may_hold_ = false;
    cure_end_ = Time{};
  }

  /// In a stream there is nothing to decide, so neither the time nor wrote() is needed.
  [[nodiscard]] bool is_in_stream() const { return run_ > kLongestRequest; }
  Push wrote_in_stream() {
    may_hold_ = true;
    return Push::before_wait;
  }

  /// A `compound` call, such as sendfile, makes several writes.
  Push wrote(Time time, Wait wait, bool compound) {
    if (time - last_write_.get() >= kStall) doubts_ = kDoubts;
    last_write_ = time;
    if (writes_ <= kYoung) writes_.add(1);
    run_.add(1);
    request_.wrote();
    const bool follows_write = run_ > 1 || compound;
    // Asking the kernel would slow a quick dialogue of single writes, so that stops once it has long found nothing.
    may_hold_ = follows_write || (writes_ > 1 && doubts_ > 0);
    if (!may_hold_) return Push::none;
    if (!follows_write) doubts_ = static_cast<std::uint8_t>(std::max(doubts_ - 1, 0));
    const bool is_guess = wait != Wait::seen && writes_ <= kYoung;
    const bool is_foreseen = wait == Wait::unseen && follows_write && request_.may_be_over();
    return is_guess || is_foreseen || is_curing(time) ? Push::at_once : Push::before_wait;
  }

  /// Whether to push, now that the program waits.
  bool waits() {
    // A program that goes on writing after each wait is sending a stream, which Nagle's algorithm is there to join.
    constexpr std::uint8_t kMostPushes = 16;
    if (!may_hold_ || pushes_ >= kMostPushes) return false;
    pushes_.add(1);
    return true;
  }
  void pushed(bool was_held) {
    may_hold_ = false;
    if (was_held) doubts_ = kDoubts;
  }

  void input_arrived() {
    request_.ended();
    run_ = 0;
    pushes_ = 0;
    may_hold_ = false;
  }

  /// Whether the last write of a request was never pushed.
  [[nodiscard]] bool may_stall() const { return may_hold_ && !is_in_stream(); }
  [[nodiscard]] Time last_write() const { return last_write_; }
  /// The kernel has shown that it did stall.
  void stalled(Time time) { cure_end_ = time + kCureTerm; }
  [[nodiscard]] bool is_curing(Time time) const { return time < cure_end_.get(); }
  [[nodiscard]] bool has_stalled() const { return cure_end_.get() != Time{}; }

 private:
  static constexpr std::uint8_t kYoung = 8;  ///< writes, which is too few to learn from
  static constexpr std::uint8_t kDoubts = 32;
  static constexpr std::chrono::milliseconds kStall{30};

  Relaxed<Time> last_write_;
  Relaxed<Time> cure_end_;
  RequestLength request_;
  Relaxed<std::uint8_t> writes_;  ///< of the connection, while it is young
  Relaxed<std::uint8_t> run_;     ///< writes since the last input, up to one more than a request's
  Relaxed<std::uint8_t> pushes_;  ///< before waits, in this run
  Relaxed<std::uint8_t> doubts_;  ///< how many more lone writes are worth asking about
  Relaxed<bool> may_hold_;
};

}  // namespace nagle::adaptive
