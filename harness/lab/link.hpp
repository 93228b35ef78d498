// The settings of an emulated link, and the parser of --link.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace nagle::lab {

using Time = std::chrono::steady_clock::time_point;

/// The moments at which 1,500 bytes may cross a recorded link. The last is its length.
using Recording = std::vector<std::chrono::milliseconds>;

/// Up is from the near end, and down toward it.
enum class Way : std::uint8_t { up, down };

/// Every figure but `rtt` holds for each direction on its own.
struct Link {
  std::int64_t rate = 0;  ///< bytes of IP packets per second
  std::chrono::microseconds rtt{};
  std::size_t queue = 0;  ///< packets
  double loss = 0;
  std::chrono::microseconds packet_cost{};
  double bulk_share = 1;
  bool sack = true;
  std::string congestion = "cubic";
  std::uint64_t seed = 1;
  std::int64_t loss_burst = 0;         ///< the mean length of a run of lost packets; 0 if losses are independent
  std::chrono::microseconds jitter{};  ///< at most half of `rtt`
  std::int64_t police = 0;             ///< the policer's bytes per second; 0 if there is none
  std::int64_t police_burst = 65'536;  ///< the size of its token bucket, in bytes
  std::size_t mtu = 1500;              ///< larger IP packets vanish
  bool carries_ipv4 = true;
  bool carries_ipv6 = true;
  std::int64_t rate_down = 0;                     ///< 0 if it is `rate` too
  std::shared_ptr<const Recording> trace{};       ///< takes the place of the rate on the way up
  std::shared_ptr<const Recording> trace_down{};  ///< the same on the way down
  std::chrono::microseconds pause{};              ///< the mean time between a radio's bursts; 0 on a wire
  double fade = 0;                                ///< the most of its rate that a radio loses
  std::chrono::microseconds codel{};              ///< CoDel's target; 0 for a queue that only drops when it is full

  [[nodiscard]] std::int64_t rate_of(Way way) const { return way == Way::down && rate_down != 0 ? rate_down : rate; }
  [[nodiscard]] const auto& trace_of(Way way) const { return way == Way::down ? trace_down : trace; }

  /// The least time that a packet takes to cross the link.
  [[nodiscard]] std::chrono::nanoseconds least_delay() const { return std::chrono::nanoseconds(rtt) / 2 - jitter; }

  bool operator==(const Link&) const = default;
};

/// A preset (`lan` if none is named) and keys that override it. Throws WrongCall.
Link parse_link(std::string_view text);

struct LinkChange {
  std::chrono::microseconds at;  ///< from the start of the command
  Link link;                     ///< every setting from then on
};

/// A link, and how it changes during a run.
struct Schedule {
  Link first;
  std::vector<LinkChange> changes;  ///< in the order of time
};

/// What parse_link takes, and then any number of `at=TIME`, each with the keys that change then. Throws WrongCall.
Schedule parse_schedule(std::string_view text);

/// The presets and keys, as tables for --help.
std::string describe_links();

}  // namespace nagle::lab
