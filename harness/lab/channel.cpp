#include "lab/channel.hpp"

#include <algorithm>

namespace nagle::lab {

bool marked_as_bulk(std::uint8_t tos) {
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
    : link_(link), random_(link.seed * 2 + direction), bulk_lane_(link.queue), line_(link.queue) {}

std::chrono::duration<double> Channel::air_time(std::size_t size) const {
  return std::chrono::duration<double>(static_cast<double>(size) / static_cast<double>(link_.rate)) + link_.packet_cost;
}

void Channel::put(std::span<const std::uint8_t> bytes, Time now) {
  constexpr std::size_t kTosOffset = 1;
  release_bulk(now);
  Packet packet{{bytes.begin(), bytes.end()}, now};
  if (link_.bulk_share >= 1 || bytes.size() <= kTosOffset || !marked_as_bulk(bytes[kTosOffset])) {
    transmit(std::move(packet));
  } else if (const auto turn = bulk_lane_.admit(now, air_time(bytes.size()) / link_.bulk_share)) {
    packet.due = *turn;
    held_back_.push_back(std::move(packet));
  }
}

void Channel::release_bulk(Time now) {
  for (; !held_back_.empty() && held_back_.front().due <= now; held_back_.pop_front()) {
    transmit(std::move(held_back_.front()));
  }
}

void Channel::transmit(Packet packet) {
  const auto sent = line_.admit(packet.due, air_time(packet.bytes.size()));
  // Not a std:: distribution, whose results differ between libraries: a seed means the same everywhere.
  if (!sent || static_cast<double>(random_() >> 11) * 0x1p-53 < link_.loss) return;
  packet.due = *sent + Time::duration(link_.rtt) / 2;
  under_way_.push_back(std::move(packet));
}

std::optional<Packet> Channel::take(Time now) {
  release_bulk(now);
  if (under_way_.empty() || under_way_.front().due > now) return std::nullopt;
  Packet packet = std::move(under_way_.front());
  under_way_.pop_front();
  return packet;
}

std::optional<Time> Channel::next_event() const {
  // The line keeps order, so what is held back cannot overtake what is under way.
  if (!under_way_.empty()) return under_way_.front().due;
  if (!held_back_.empty()) return held_back_.front().due + Time::duration(link_.rtt) / 2;
  return std::nullopt;
}

}  // namespace nagle::lab
