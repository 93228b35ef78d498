// Lays the time of many connections over that of one run, in memory that does not grow with either.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "support/time.hpp"
#include "sys/clock.hpp"

namespace nagle {

/// Where a run's time went.
struct TimeSpent {
  Seconds unconnected{};  ///< start-up, name look-ups and handshakes
  Seconds moving{};
  Seconds round_trips{};
  Seconds far_end{};
  Seconds program{};
  Seconds handshakes{};  ///< a part of `unconnected`

  [[nodiscard]] Seconds whole() const { return unconnected + moving + round_trips + far_end + program; }
};

struct TimePart {
  std::string_view name;   ///< in JSON
  std::string_view label;  ///< for people
  Seconds TimeSpent::*member;
};

/// These add up to the whole run.
inline constexpr auto kTimeParts = std::to_array<TimePart>({
    {"unconnected", "no connection", &TimeSpent::unconnected},
    {"moving", "moving data", &TimeSpent::moving},
    {"round_trips", "round trips", &TimeSpent::round_trips},
    {"far_end", "the far end", &TimeSpent::far_end},
    {"program", "the program", &TimeSpent::program},
});

class Timeline {
 public:
  /// A moment goes to the first of these that any connection has, except that those from `moving` to `handshake` share
  /// it. So a connection that is idle, or that waits beside a stream, takes nothing from the others.
  enum class Layer : std::uint8_t {
    stream,  ///< a connection that does little but move data
    moving,
    round_trips,
    far_end,
    handshake,
    unanswered,  ///< the silence after which this end closed the connection
    open,
  };

  explicit Timeline(Time start) : slots_{{start}} {}

  /// Spreads `amount` evenly over the span, which may lie anywhere in the past.
  void add(Layer layer, Time from, Time to, Seconds amount);
  void add(Layer layer, Time from, Time to) { add(layer, from, to, to - from); }

  /// A command that `gave_up` was waiting during the last silences. Another had no more need of those connections.
  [[nodiscard]] TimeSpent total(Time end, bool gave_up) const;

 private:
  static constexpr std::size_t kLayers = static_cast<std::size_t>(Layer::open) + 1;
  using Amounts = std::array<Seconds, kLayers>;

  /// It ends where the next begins. The last is only that end.
  struct Slot {
    Time start;
    Amounts amounts{};
  };

  static Amounts shared_out(Amounts amounts, Seconds length);
  void extend_to(Time end);
  void join_older_slots();

  std::vector<Slot> slots_;
};

}  // namespace nagle
