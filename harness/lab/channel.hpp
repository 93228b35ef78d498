// The link's model: when a packet comes out, and whether. It reads no clock and makes no system call.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "lab/codel.hpp"
#include "lab/link.hpp"
#include "lab/radio.hpp"
#include "lab/recording.hpp"

namespace nagle::lab {

struct Packet {
  std::vector<std::uint8_t> bytes;  ///< from the IP header on
  Time due;                         ///< when it leaves the stage that it is in
  Time queued{};                    ///< when it joined its queue
};

inline bool is_ipv6(std::span<const std::uint8_t> packet) { return !packet.empty() && packet[0] >> 4 == 6; }

/// One direction of a link:
///
///     in ─► policer ─┬──────────────────────┬─► queue, rate ─► loss ─► bursts ─► half the round trip ± jitter ─► out
///                    └─► queue, bulk_share ─┘
///
/// The times given to it must not go backwards.
class Channel {
 public:
  /// Each way has its own random numbers.
  Channel(const Link& link, Way way);

  void put(std::span<const std::uint8_t> bytes, Time now);
  /// From `now` on the channel is this link. Packets that wait in its queues are served by the new settings.
  void change(const Link& link, Time now);
  /// The next packet that has reached the other end by `now`.
  std::optional<Packet> take(Time now);
  /// Nothing comes out before this. No value if the channel is empty.
  [[nodiscard]] std::optional<Time> next_event() const;

 private:
  /// The first packet is being served, and is due when that is done.
  using Queue = std::deque<Packet>;

  [[nodiscard]] bool carries(std::span<const std::uint8_t> bytes) const;
  /// The turn of the queue's first packet has come at `time`.
  void begin_service(Queue& queue, Time time);
  /// The packet comes at its `due` time.
  void enqueue(Queue& queue, Packet packet);
  Packet dequeue(Queue& queue);
  bool passes_policer(std::size_t size, Time now);
  bool loses_next_packet();
  void serve_main_queue(Time now);
  void serve_queues(Time now);

  Link link_;
  Way way_;
  std::mt19937_64 random_;
  Radio radio_;
  Replay replay_;
  Codel codel_;
  Queue bulk_queue_;
  Queue main_queue_;
  std::deque<Packet> in_flight_;  ///< in the order of arrival
  double tokens_;                 ///< in bytes
  Time last_refill_{};
  bool lost_last_ = false;
};

}  // namespace nagle::lab
