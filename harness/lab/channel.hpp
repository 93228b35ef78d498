// The link's model: when a packet comes out, and whether. It reads no clock and makes no system call.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "lab/link.hpp"

namespace nagle::lab {

using Time = std::chrono::steady_clock::time_point;

struct Packet {
  std::vector<std::uint8_t> bytes;  ///< from the IP header on
  Time due;                         ///< when it leaves the stage that it is in
};

/// The marks that ask for background service: the old throughput bit (0x08), CS1 (0x20) and LE (0x04).
bool marked_as_bulk(std::uint8_t tos);

/// One direction of a link:
///
///     in ─┬──────────────────────┬─► queue, rate ─► loss ─► half the round trip ─► out
///         └─► queue, bulk_share ─┘
///
/// The times given to it must not go backwards.
class Channel {
 public:
  /// `direction` gives each direction of one link its own losses.
  Channel(const Link& link, std::uint32_t direction);

  void put(std::span<const std::uint8_t> bytes, Time now);
  /// The next packet that has reached the other end by `now`.
  std::optional<Packet> take(Time now);
  /// Nothing comes out before this. No value if the channel is empty.
  [[nodiscard]] std::optional<Time> next_event() const;

 private:
  /// A drop-tail queue before something that serves one packet at a time.
  class Bottleneck {
   public:
    explicit Bottleneck(std::size_t capacity) : capacity_(capacity) {}
    /// When the packet will have been served. No value if the queue is full.
    std::optional<Time> admit(Time now, std::chrono::duration<double> service);

   private:
    std::size_t capacity_;
    std::deque<Time> departures_;
  };

  [[nodiscard]] std::chrono::duration<double> air_time(std::size_t size) const;
  void release_bulk(Time now);
  void transmit(Packet packet);

  Link link_;
  std::mt19937_64 random_;
  Bottleneck bulk_lane_;
  Bottleneck line_;
  std::deque<Packet> held_back_;
  std::deque<Packet> under_way_;
};

}  // namespace nagle::lab
