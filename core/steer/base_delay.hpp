// The round trip that a path has without this connection's own queue.
//
// The least that was ever seen will not do, since routes change and some packets are lucky. Nor will the least of late,
// which creeps up with the queue that the connection keeps. So the connection dips its rate every two seconds, and the
// base is the mean round trip while it does. All connections dip at the same moment of the calendar clock, and so drain
// a queue that they share.
#pragma once

#include "steer/flow.hpp"

namespace nagle {

/// Round trips, each weighted by the kernel's samples behind it.
class MeanRtt {
 public:
  void add(const Flow& flow) {
    sum_ += flow.rtt() * flow.step().rtt_samples;
    samples_ += flow.step().rtt_samples;
  }
  [[nodiscard]] double samples() const { return samples_; }
  [[nodiscard]] Span value() const { return sum_ / samples_; }

 private:
  Span sum_{};
  double samples_ = 0;
};

class BaseDelay {
 public:
  enum class Dip : std::uint8_t {
    none,
    slight,  ///< drains the permitted queue
    deep,    ///< all but stops, and is the only evidence on which the base may rise by much
    over,    ///< the rate is back, and the dip's round trips are still coming in
  };

  /// `calendar` is the time since 1970. A connection that has no ceiling does not dip.
  void advance(const Flow& flow, Span max_delay, Duration calendar, bool has_ceiling);

  /// The time that the link takes over one segment. No round trip is known more exactly.
  void set_segment_time(const Flow& flow, Span segment_time);
  [[nodiscard]] Span segment_time() const { return segment_time_; }

  [[nodiscard]] bool is_known() const { return base_ != Span::max(); }
  [[nodiscard]] Span value() const { return base_; }
  [[nodiscard]] Dip dip() const { return dip_; }

  /// Whether the base is well above its least. That is a longer route, or the standing queue of other traffic.
  [[nodiscard]] bool has_risen(Span max_delay) const { return base_ - least_ >= max_delay; }
  /// The rise has proved to be the route's.
  void accept_rise() { least_ = base_; }

 private:
  void follow_down(const Flow& flow, Span max_delay);
  void begin_dip(const Flow& flow, Span max_delay);
  void measure_dip(const Flow& flow, Span max_delay);

  Span base_ = Span::max();
  Span least_ = Span::max();
  Span anchor_ = Span::max();  ///< the base as the last deep dip found it, or a lower one since
  Span segment_time_{};
  MeanRtt recent_;
  Time recent_start_{};

  std::int64_t period_ = 0;
  Dip dip_ = Dip::none;
  Time dip_start_{};
  Span dip_length_{};
  Span dip_shows_after_{};
  Span base_before_{};
  MeanRtt during_dip_;
  bool is_deep_ = false;
  bool is_in_doubt_ = false;  ///< the last dip found something else than the base
};

}  // namespace nagle
