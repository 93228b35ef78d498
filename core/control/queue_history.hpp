// What a connection has seen of the path's queue.
#pragma once

#include "control/path_loss.hpp"

namespace nagle {

class QueueHistory {
 public:
  void add(const Period& period, bool is_under_bbr) {
    if (is_under_bbr && period.had_queue())
      under_bbr_ = std::min(under_bbr_ + (period.had_deep_queue() ? 2 : 1), kSure);
    if (period.had_queue() && period.added_rtt > 2 * period.time_of(2)) clear_ = std::min(clear_ + 1, kSure);
    is_deep_ = is_deep_ || period.exceeds(period.peak_rtt, 0.25);
    // A recovery from heavy loss lengthens the round trip too, and a busy host by some milliseconds.
    is_long_ = is_long_ || (period.loss() < PathLoss::kHighest &&
                            period.exceeds(period.peak_rtt - std::chrono::milliseconds{10}, 0.6));
    has_policer_ = has_policer_ || (period.loss() > 1.5 * PathLoss::kHighest && !period.had_queue());
    standing_ = period.had_queue() ? std::min(standing_ + 1, kSure + 1) : 0;
    calm_ = period.had_trace_of_queue() ? 0 : std::min(calm_ + 1, kSure);
  }
  void begin_climb() { under_bbr_ = 0; }

  [[nodiscard]] bool has_queued_under_bbr() const { return under_bbr_ > 0; }
  [[nodiscard]] bool has_queued_twice() const { return under_bbr_ == kSure; }
  /// Whether it has outlasted two cuts, as a radio's fade does not.
  [[nodiscard]] bool is_standing() const { return standing_ > kSure; }
  /// Whether a neighbour would keep much of it filled.
  [[nodiscard]] bool is_deep() const { return is_deep_; }
  /// A path that queues when it is full has room while it shows no trace of a queue.
  [[nodiscard]] bool shows_room(const Period& period) const {
    return calm_ == kSure && (under_bbr_ == kSure || (period.is_wired && clear_ == kSure));
  }
  /// A wire with a long queue drops nothing while that is empty, so even a burst of loss is then its own. CoDel's few
  /// milliseconds do not count as empty.
  [[nodiscard]] bool proves_room(const Period& period) const {
    return is_long_ && !has_policer_ && period.is_wired && calm_ == kSure && period.added_rtt < period.time_of(2);
  }

 private:
  /// Periods. One long round trip is no proof of a queue, since a recovery from heavy loss gives that too.
  static constexpr int kSure = 2;

  bool is_deep_ = false;
  bool is_long_ = false;
  bool has_policer_ = false;  ///< much has been dropped with no queue
  int standing_ = 0;          ///< periods in a row
  int under_bbr_ = 0;
  int clear_ = 0;  ///< periods with a queue of twice what can be seen
  int calm_ = 0;   ///< periods in a row
};

}  // namespace nagle
