// When to acknowledge a part of a message at once, so that the peer's Nagle lets the rest go. It makes no system call.
//
// A quick ACK is due when the program has read something and waits for more, without having answered. It has paid if
// more then arrives. One that does not pay costs a packet, so a connection has credit for only so many in a row.
#pragma once

#include <algorithm>

#include "auto/stall.hpp"
#include "runtime/relaxed.hpp"

namespace nagle::adaptive {

/// Rations a whole process's quick ACKs: each of a thousand connections would use up its own credit, and a peer with
/// TCP_NODELAY that answers in parts makes them seem to pay. A login would be over before it gave evidence, so some are
/// allowed without.
class QuickackBudget {
 public:
  bool take(Time time) {
    using namespace std::chrono_literals;
    if (time < cure_end_.get()) return true;
    if (time >= trial_end_.get() + 2s) {
      trial_end_ = time + 250ms;
      trials_ = kRation;
      spare_ = kRation;
    }
    return (time < trial_end_.get() && spend(trials_)) || spend(spare_);
  }
  void paid() { trials_ = kRation; }
  void stalled(Time time) { cure_end_ = time + kCureTerm; }

 private:
  static constexpr int kRation = 64;

  static bool spend(Relaxed<int>& ration) {
    const int left = ration;
    if (left > 0) ration = left - 1;
    return left > 0;
  }

  Relaxed<Time> cure_end_;
  Relaxed<Time> trial_end_;
  Relaxed<int> trials_;  ///< how many more may bring nothing
  Relaxed<int> spare_;
};

inline constinit QuickackBudget quickack_budget;

class Quickacks {
 public:
  void reset() {
    phase_ = Phase::speaking;
    credit_ = kCredit;
    has_answered_ = false;
  }

  void wrote() {
    if (phase_ == Phase::speaking) return;
    phase_ = Phase::speaking;
    has_answered_ = true;
  }

  /// Returns whether the next wait may call for a quick ACK.
  bool input_arrived(std::size_t bytes) {
    if (phase_ == Phase::acknowledged) {
      const std::uint32_t unread = unread_;
      if (bytes > unread) paid();
      unread_ = unread - static_cast<std::uint32_t>(std::min<std::size_t>(bytes, unread));
    }
    // The kernel delays no ACK until this end has answered once, nor after a quick one until it writes again.
    if (phase_ == Phase::speaking) phase_ = has_answered_ ? Phase::heard : Phase::done;
    return is_due();
  }

  [[nodiscard]] bool is_due() const { return phase_ == Phase::heard; }
  [[nodiscard]] bool has_credit() const { return credit_ > 0; }
  [[nodiscard]] bool has_been_paying() const { return credit_ == kCredit || credit_ == UINT8_MAX; }
  /// A quick ACK is being sent, with so many bytes still unread.
  void acknowledge(std::size_t unread) {
    credit_ = static_cast<std::uint8_t>(std::max(credit_ - 1, 0));
    unread_ = static_cast<std::uint32_t>(unread);
    phase_ = Phase::acknowledged;
  }
  /// The program goes on without one.
  void withhold(Time time) {
    since_ = time;
    phase_ = Phase::withheld;
  }
  [[nodiscard]] bool is_withheld() const { return phase_ == Phase::withheld; }
  [[nodiscard]] Time withheld_since() const { return since_; }

  void paid() {
    credit_ = std::max(credit_.get(), kCredit);
    phase_ = Phase::done;
    quickack_budget.paid();
  }
  /// More of a message has come a delayed ACK after the last part.
  void stalled() {
    credit_ = UINT8_MAX;
    phase_ = Phase::heard;
  }

 private:
  /// It lasts for a login by ssh or TLS.
  static constexpr std::uint8_t kCredit = 32;

  enum class Phase : std::uint8_t {
    speaking,  ///< nothing has come since the last write
    heard,
    acknowledged,
    withheld,
    done,
  };

  Relaxed<Time> since_;
  Relaxed<std::uint32_t> unread_;
  Relaxed<Phase> phase_;
  Relaxed<std::uint8_t> credit_;
  Relaxed<bool> has_answered_;
};

}  // namespace nagle::adaptive
