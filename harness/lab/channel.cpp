#include "lab/channel.hpp"

#include <algorithm>
#include <utility>

#include "lab/random.hpp"

namespace nagle::lab {

/// The marks that ask for background service: the old throughput bit (0x08), CS1 (0x20) and LE (0x04).
static bool marked_as_bulk(std::span<const std::uint8_t> packet) {
  if (packet.size() < 2) return false;
  const int tos = is_ipv6(packet) ? packet[0] << 4 | packet[1] >> 4 : packet[1];
  const int without_ecn = tos & 0xfc;
  return without_ecn == 0x08 || without_ecn == 0x20 || without_ecn == 0x04;
}

static std::uint64_t seed_of(const Link& link, Way way) { return link.seed * 2 + (way == Way::down ? 1 : 0); }

Channel::Channel(const Link& link, Way way)
    : link_(link),
      way_(way),
      random_(seed_of(link, way)),
      radio_(seed_of(link, way)),
      replay_(link.trace_of(way)),
      tokens_(static_cast<double>(link.police_burst)) {}

bool Channel::carries(std::span<const std::uint8_t> bytes) const {
  return bytes.size() <= link_.mtu && (is_ipv6(bytes) ? link_.carries_ipv6 : link_.carries_ipv4);
}

void Channel::begin_service(Queue& queue, Time time) {
  const bool is_main = &queue == &main_queue_;
  while (is_main && link_.codel.count() > 0 &&
         codel_.drops(time, time - queue.front().queued, link_.codel, queue.size() == 1)) {
    queue.pop_front();
  }
  Packet& packet = queue.front();
  if (is_main && replay_.recording() != nullptr) {
    packet.due = replay_.cross(time, packet.bytes.size());
    return;
  }
  const double rate = static_cast<double>(link_.rate_of(way_)) * (is_main ? radio_.strength(time, link_.fade) : 1);
  const std::chrono::duration<double> bytes_time(static_cast<double>(packet.bytes.size()) / rate);
  const double share = is_main ? 1 : link_.bulk_share;
  packet.due = time + std::chrono::round<Time::duration>((bytes_time + link_.packet_cost) / share);
}

void Channel::enqueue(Queue& queue, Packet packet) {
  if (queue.size() > link_.queue) return;  // the first is being served, not waiting
  packet.queued = packet.due;
  queue.push_back(std::move(packet));
  if (queue.size() == 1) begin_service(queue, queue.front().queued);
}

Packet Channel::dequeue(Queue& queue) {
  Packet packet = std::move(queue.front());
  queue.pop_front();
  if (!queue.empty()) begin_service(queue, packet.due);
  return packet;
}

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
  if (link_.loss_burst == 0 || link_.loss == 0 || link_.loss == 1) return uniform(random_) < link_.loss;
  const double leave = 1 / static_cast<double>(link_.loss_burst);
  lost_last_ = uniform(random_) < (lost_last_ ? 1 - leave : leave * link_.loss / (1 - link_.loss));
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
  if (link.trace_of(way_).get() != replay_.recording()) replay_ = Replay(link.trace_of(way_));
}

void Channel::serve_main_queue(Time now) {
  while (!main_queue_.empty() && main_queue_.front().due <= now) {
    Packet packet = dequeue(main_queue_);
    if (loses_next_packet()) continue;
    packet.due = radio_.next_burst(packet.due, link_.pause) + link_.least_delay();
    if (link_.jitter.count() > 0) packet.due += std::chrono::round<Time::duration>(2 * uniform(random_) * link_.jitter);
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
