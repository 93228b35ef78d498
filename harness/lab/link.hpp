// What a LINK says, from its text.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace nagle::lab {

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

  bool operator==(const Link&) const = default;
};

/// A preset (`lan` if none is named) and keys that override it. Throws WrongCall.
Link parse_link(std::string_view text);

/// The presets and keys, as tables for --help.
std::string describe_links();

}  // namespace nagle::lab
