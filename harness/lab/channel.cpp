#include "lab/channel.hpp"

#include <algorithm>
#include <utility>

namespace nagle::lab {

/// The marks that ask for background service: the old throughput bit (0x08), CS1 (0x20) and LE (0x04).
static bool marked_as_bulk(std::span<const std::uint8_t> packet) {
  if (packet.size() < 2) return false;
  const int tos = is_ipv6(packet) ? packet[0] << 4 | packet[1] >> 4 : packet[1];
  const int without_ecn = tos & 0xfc;
  return without_ecn == 0x08 || without_ecn == 0x20 || without_ecn == 0x04;
}

Channel::Channel(const Link& link, std::uint32_t direction)
    : link_(link), random_(link.seed * 2 + direction), tokens_(static_cast<double>(link.police_burst)) {}

bool Channel::carries(std::span<const std::uint8_t> bytes) const {
  return bytes.size() <= link_.mtu && (is_ipv6(bytes) ? link_.carries_ipv6 : link_.carries_ipv4);
}

Time::duration Channel::service_time(const Queue& queue) const {
  const std::chrono::duration<double> bytes_time(static_cast<double>(queue.front().bytes.size()) /
                                                 static_cast<double>(link_.rate));
  const double share = &queue == &bulk_queue_ ? link_.bulk_share : 1;
  return std::chrono::round<Time::duration>((bytes_time + link_.packet_cost) / share);
}

void Channel::enqueue(Queue& queue, Packet packet) {
  if (queue.size() > link_.queue) return;  // the first is being served, not waiting
  queue.push_back(std::move(packet));
  if (queue.size() == 1) queue.front().due += service_time(queue);
}

Packet Channel::dequeue(Queue& queue) {
  Packet packet = std::move(queue.front());
  queue.pop_front();
  if (!queue.empty()) queue.front().due = packet.due + service_time(queue);
  return packet;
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
  if (link_.loss_burst == 0 || link_.loss == 0 || link_.loss == 1) return uniform() < link_.loss;
  const double leave = 1 / static_cast<double>(link_.loss_burst);
  lost_last_ = uniform() < (lost_last_ ? 1 - leave : leave * link_.loss / (1 - link_.loss));
  return lost_last_;
}

void Channel::put(std::span<const std::uint8_t> bytes, Time now) {
  serve_queues(now);
  if (!carries(bytes) || !passes_policer(bytes.size(), now)) return;
  enqueue(link_.bulk_share < 1 && marked_as_bulk(bytes) ? bulk_queue_ : main_queue_,
          {{bytes.begin(), bytes.end()}, now});
}

void Channel::change(const Link& link, Time now) {
  serve_queues(now);
  link_ = link;
}

void Channel::serve_main_queue(Time now) {
  while (!main_queue_.empty() && main_queue_.front().due <= now) {
    Packet packet = dequeue(main_queue_);
    if (loses_next_packet()) continue;
    packet.due += link_.least_delay();
    if (link_.jitter.count() > 0) packet.due += std::chrono::round<Time::duration>(2 * uniform() * link_.jitter);
    const auto place = std::ranges::upper_bound(in_flight_, packet.due, {}, &Packet::due);
    in_flight_.insert(place, std::move(packet));
  }
}

void Channel::serve_queues(Time now) {
  while (!bulk_queue_.empty() && bulk_queue_.front().due <= now) {
    serve_main_queue(bulk_queue_.front().due);
    enqueue(main_queue_, dequeue(bulk_queue_));
  }
  serve_main_queue(now);
}

std::optional<Packet> Channel::take(Time now) {
  serve_queues(now);
  if (in_flight_.empty() || in_flight_.front().due > now) return std::nullopt;
  Packet packet = std::move(in_flight_.front());
  in_flight_.pop_front();
  return packet;
}

std::optional<Time> Channel::next_event() const {
  Time next = in_flight_.empty() ? Time::max() : in_flight_.front().due;
  for (const Queue* queue : {&bulk_queue_, &main_queue_}) {
    if (!queue->empty()) next = std::min(next, queue->front().due + link_.least_delay());
  }
  return next == Time::max() ? std::nullopt : std::optional(next);
}

}  // namespace nagle::lab
