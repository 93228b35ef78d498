// Whose turn it is on a connection, and so who is waited for.
//
// The kernel says when data last left and last came. A silence belongs to the end that breaks it, less the round trip
// that an answer needs. So it is only counted once it is over.
#pragma once

#include "support/time.hpp"
#include "tcp/sample.hpp"

namespace nagle {

/// Sums of time, so that those of a period are the difference of two.
struct Waits {
  Seconds sending{};      ///< data waited for the network, or for the peer's window
  Seconds arriving{};     ///< data came, or paused for no longer than TCP itself does
  Seconds round_trips{};  ///< a request or its answer was on its way
  Seconds far_end{};
  Seconds program{};
  /// Each answer let more data go, with several on their way at once. A small window of requests looks like this, and
  /// so does a slow reader behind ssh.
  Seconds prompted{};
  Seconds prompted_late{};  ///< the part in which the peer had acknowledged data, and had not answered yet
  /// Long pauses of an upload that went to the peer, although both ends went on between the same two samples.
  Seconds disputed{};

  [[nodiscard]] Seconds total() const { return sending + arriving + round_trips + far_end + program + prompted; }
  [[nodiscard]] Waits since(const Waits& earlier) const;
  /// Whether `prompted` is the far end's time, and not that of round trips.
  [[nodiscard]] bool peer_sets_the_pace() const { return prompted_late > 0.15 * prompted; }
};

class Turns {
 public:
  void add(const Sample& before, const Sample& sample, bool ssh);

  [[nodiscard]] const Waits& waits() const { return waits_; }
  /// The end of the time that `waits` accounts for. Zero before the first call of add().
  [[nodiscard]] Time counted_until() const { return until_; }

 private:
  class Step;

  void count(Seconds Waits::*part, Time end);
  void count_pause_of_peer(const Step& step);
  void count_exchanges(const Step& step, bool ssh);

  Waits waits_;
  Time until_{};
  bool last_came_in_bulk_ = false;
  bool last_left_in_bulk_ = false;
  bool peer_has_more_ = false;
};

/// What an answer takes if the peer gives it at once.
Seconds trip_of(const Sample& sample);
bool is_in_handshake(const Sample& sample);

/// The kernel counts a connection's times in these.
Seconds timer_tick();

}  // namespace nagle
