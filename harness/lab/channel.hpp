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

/// One direction of a link:
///
///     in ─► policer ─┬──────────────────────┬─► queue, rate ─► loss ─► half the round trip ± jitter ─► out
///                    └─► queue, bulk_share ─┘
///
/// The times given to it must not go backwards.
class Channel {
 public:
  /// `direction` gives each direction of one link its own random numbers.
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
  /// A random number from 0 up to 1.
  double uniform();
  bool passes_policer(std::size_t size, Time now);
  bool loses_next_packet();
  void release_bulk(Time now);
  void transmit(Packet packet);

  Link link_;
  std::mt19937_64 random_;
  Bottleneck bulk_queue_;
  Bottleneck main_queue_;
  std::deque<Packet> bulk_packets_;
  std::deque<Packet> in_flight_;  ///< in the order of arrival
  double tokens_;                 ///< in bytes
  Time last_refill_{};
  bool lost_last_ = false;
};

}  // namespace nagle::lab
