// The decisions of `profile=auto`: a pure function from what a connection did to what should change.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "policy/settings.hpp"

namespace nagle::adapt {

/// What the controller has switched on.
struct alignas(4) Stance {
  std::uint16_t low_water_kib = 0;  ///< 0: the kernel's default
  bool cork : 1 = false;
  bool bbr : 1 = false;
  bool quickack : 1 = false;

  /// The key's value under this stance, unset where it is left to the program. For `tos`, see marking_for.
  [[nodiscard]] Value value_of(Key key) const;
  bool operator==(const Stance&) const = default;
};

/// What replaces a program's marking; unset unless it asks the network to treat the packets as bulk.
Value marking_for(const Value& marking);

/// A write below this size gains from being joined with others.
inline constexpr std::size_t kSmallWrite = 4096;

/// With data, from the peer: enough for a login by ssh or TLS.
inline constexpr std::uint32_t kOpeningSegments = 32;

/// Over a shorter path the window grows back at once, so loss costs little.
inline constexpr std::chrono::milliseconds kShortestLossyPath{2};

struct Observation {
  // The program's calls since the last observation.
  std::chrono::milliseconds elapsed{};
  std::uint32_t small_writes = 0;
  std::uint32_t stalled_reads = 0;  ///< the rest of a message came a delayed ACK later than its start
  bool duplex = false;              ///< its writes cannot block, and it reads while it waits for room
  // The kernel's totals.
  std::uint32_t segments_sent = 0;      ///< with data
  std::uint32_t segments_received = 0;  ///< with data
  std::uint32_t segments_lost = 0;
  // The present.
  std::chrono::microseconds round_trip{};
  std::chrono::microseconds least_round_trip{};
  std::uint32_t unsent_bytes = 0;
  std::uint64_t bytes_in_flight = 0;
  std::uint64_t delivery_rate = 0;  ///< bytes a second, over the last few packets
};

/// What the controller remembers between observations.
struct Memory {
  Stance stance;
  std::uint32_t segments_received = 0;
  std::uint32_t segments_lost = 0;
  std::uint32_t sent_at_last_loss = 0;
  std::uint32_t peak_round_trip_us = 0;  ///< since the last loss
  std::uint32_t corked_writes = 0;       ///< since the stream was last judged
  std::uint32_t corked_replies = 0;
  std::uint32_t stalls = 0;
  std::uint16_t one_way_ms = 0;   ///< since the peer last talked
  std::uint16_t too_long_ms = 0;  ///< for which the short queue has been too long for the rate
  std::uint16_t calm_ms = 0;      ///< since quickack was switched on, or the last stall
  bool needs_long_queue = false;  ///< it once stopped reading while the queue was short
};

struct Decision {
  Key key;
  Text<127> evidence;
};

struct Step {
  Memory memory;
  std::array<Decision, 4> decisions{};  ///< the keys that changed; memory.stance has their values
  std::size_t count = 0;
};

Step advance(const Memory& memory, const Observation& seen);

}  // namespace nagle::adapt
