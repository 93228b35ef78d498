#include "lab/channel.hpp"

#include <algorithm>
#include <utility>

namespace nagle::lab {

/// The marks that ask for background service: the old throughput bit (0x08), CS1 (0x20) and LE (0x04).
static bool marked_as_bulk(std::uint8_t tos) {
  const int without_ecn = tos & 0xfc;
  return without_ecn == 0x08 || without_ecn == 0x20 || without_ecn == 0x04;
}

std::optional<Time> Channel::Bottleneck::admit(Time now, std::chrono::duration<double> service) {
  while (!departures_.empty() && departures_.front() <= now) departures_.pop_front();
  if (departures_.size() > capacity_) return std::nullopt;  // the first is being served, not waiting
  const Time start = departures_.empty() ? now : departures_.back();
  return departures_.emplace_back(start + std::chrono::round<Time::duration>(service));
}

Channel::Channel(const Link& link, std::uint32_t direction)
    : link_(link),
      random_(link.seed * 2 + direction),
      bulk_queue_(link.queue),
      main_queue_(link.queue),
      tokens_(static_cast<double>(link.police_burst)) {}

std::chrono::duration<double> Channel::air_time(std::size_t size) const {
  return std::chrono::duration<double>(static_cast<double>(size) / static_cast<double>(link_.rate)) + link_.packet_cost;
}

// The standard distributions differ between libraries, and a seed must mean the same everywhere.
double Channel::uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

bool Channel::passes_policer(std::size_t size, Time now) {
  if (link_.police == 0) return true;
  const std::chrono::duration<double> elapsed = now - std::exchange(last_refill_, now);
  tokens_ =
      std::min(tokens_ + elapsed.count() * static_cast<double>(link_.police), static_cast<double>(link_.police_burst));
  if (tokens_ < static_cast<double>(size)) return false;
  tokens_ -= static_cast<double>(size);
  return true;
}

// Bursts follow Gilbert's model: one state loses every packet, and the other none. The chance of leaving the first
// gives the mean length of a burst, and the chance of entering it then gives the mean loss.
bool Channel::loses_next_packet() {
  if (link_.loss_burst == 0) return uniform() < link_.loss;
  const double leave = 1 / static_cast<double>(link_.loss_burst);
  lost_last_ = uniform() < (lost_last_ ? 1 - leave : leave * link_.loss / (1 - link_.loss));
  return lost_last_;
}

void Channel::put(std::span<const std::uint8_t> bytes, Time now) {
  constexpr std::size_t kTosOffset = 1;
  release_bulk(now);
  if (!passes_policer(bytes.size(), now)) return;
  Packet packet{{bytes.begin(), bytes.end()}, now};
  if (link_.bulk_share >= 1 || bytes.size() <= kTosOffset || !marked_as_bulk(bytes[kTosOffset])) {
    transmit(std::move(packet));
  } else if (const auto turn = bulk_queue_.admit(now, air_time(bytes.size()) / link_.bulk_share)) {
    packet.due = *turn;
    bulk_packets_.push_back(std::move(packet));
  }
}

void Channel::release_bulk(Time now) {
  for (; !bulk_packets_.empty() && bulk_packets_.front().due <= now; bulk_packets_.pop_front()) {
    transmit(std::move(bulk_packets_.front()));
  }
}

void Channel::transmit(Packet packet) {
  const auto sent = main_queue_.admit(packet.due, air_time(packet.bytes.size()));
  if (!sent || loses_next_packet()) return;
  packet.due = *sent + link_.least_delay();
  if (link_.jitter.count() > 0) packet.due += std::chrono::round<Time::duration>(2 * uniform() * link_.jitter);
  const auto place = std::ranges::upper_bound(in_flight_, packet.due, {}, &Packet::due);
  in_flight_.insert(place, std::move(packet));
}

std::optional<Packet> Channel::take(Time now) {
  release_bulk(now);
  if (in_flight_.empty() || in_flight_.front().due > now) return std::nullopt;
  Packet packet = std::move(in_flight_.front());
  in_flight_.pop_front();
  return packet;
}

std::optional<Time> Channel::next_event() const {
  const Time next = std::min(in_flight_.empty() ? Time::max() : in_flight_.front().due,
                             bulk_packets_.empty() ? Time::max() : bulk_packets_.front().due + link_.least_delay());
  return next == Time::max() ? std::nullopt : std::optional(next);
}

}  // namespace nagle::lab
