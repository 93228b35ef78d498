// Holds one direction of a connection to the rate at which it adds no more than `max_delay` to its path.
//
// It keeps a window at either end. It acts once in a round: a round trip in which the last change takes effect, and a
// little more in which to measure. A queue that does not shrink when this connection slows down is another's, so the
// connection goes on slowing down.
//
// A radio delivers in bursts, at a rate that changes faster than rounds can follow, so it stays busy only if a queue
// feeds it. The more uneven the round trip is, the more queue the connection therefore allows itself beyond
// `max_delay`. A neighbour that fills the link's buffer queues far more than that, so the connection still gives way.
#pragma once

#include "steer/base_delay.hpp"

namespace nagle {

class DelayControl {
 public:
  /// A ceiling ends once no queue has shown for so long.
  static constexpr std::chrono::seconds kCeilingLife{6};

  /// `reverse` is the connection's other direction, and `calendar` the time since 1970.
  void advance(const Flow& flow, const Flow& reverse, Span max_delay, Duration calendar);

  /// A sender's pacing rate or a receiver's window. There is none until a queue has shown.
  [[nodiscard]] double ceiling() const { return ceiling_; }
  /// The best rate that the path has lately given, in bytes a second.
  [[nodiscard]] double peak_rate() const { return peak_rate_; }
  /// The round trip of the last round, less the base.
  [[nodiscard]] Span queue() const { return queue_; }
  /// Whether other traffic has pushed it below a quarter of its peak.
  [[nodiscard]] bool gives_way() const { return gives_way_; }

 private:
  struct Round {
    Time start{};
    Time first_delivery{};  ///< the last before the round
    double delivered = 0;
    double reverse = 0;
    bool backlog = false;
    MeanRtt rtt{};
  };

  void age_ceiling(const Flow& flow);
  void update_allowance(const Flow& flow, Span max_delay);
  [[nodiscard]] bool is_uneven() const { return allowance_ > Span{}; }
  void begin_round(const Flow& flow);
  [[nodiscard]] bool round_is_over(const Flow& flow) const;
  void end_round(const Flow& flow, Span max_delay);
  /// `excess` is the queue beyond the target.
  [[nodiscard]] bool may_be_first_pause(const Flow& flow, Span excess, Span max_delay) const;
  [[nodiscard]] Span target(Span max_delay, double rate) const;
  /// The time in which a window's worth of data passes.
  [[nodiscard]] Span loop(const Flow& flow, Span queue) const;
  void grow(const Flow& flow, Span queue, Span target);
  void widen(double window);
  void hold(const Flow& flow, Span queue, Span target);
  [[nodiscard]] bool is_anothers(Span queue, Span target) const;
  [[nodiscard]] double least_rate(const Flow& flow) const;
  [[nodiscard]] double least_window(const Flow& flow) const;
  [[nodiscard]] double dipped(const Flow& flow, Span max_delay) const;
  void put_in_force(const Flow& flow);

  BaseDelay base_;
  Round round_;
  double window_ = kNoCeiling;  ///< between dips
  double dipped_ = kNoCeiling;  ///< during one
  double ceiling_ = kNoCeiling;
  double usage_ = kNoCeiling;  ///< the window that the last round's rate would have filled
  double best_usage_ = 0;      ///< the same, but of the last few rounds on an uneven link, where one says little
  double peak_rate_ = 0;
  Span allowance_{};  ///< the queue beyond `max_delay` that an uneven link needs; none on a wire
  Span queue_{};
  Time last_queue_{};  ///< when a round last showed one
  int empty_rounds_ = 0;
  int long_rounds_ = 0;  ///< in a row, with a queue above the target
  bool was_full_ = false;
  bool gives_way_ = false;
};

}  // namespace nagle
