#include "diagnose/timeline.hpp"

#include <algorithm>
#include <numeric>
#include <span>

namespace nagle {
namespace {

using Layer = Timeline::Layer;

constexpr std::size_t place_of(Layer layer) { return static_cast<std::size_t>(layer); }

}  // namespace

/// Cuts the layers down until they add up to no more than `length`.
Timeline::Amounts Timeline::shared_out(Amounts amounts, Seconds length) {
  const auto give = [&](Layer first, Layer last) {
    const auto sharers = std::span(amounts).subspan(place_of(first), place_of(last) - place_of(first) + 1);
    const Seconds wanted = std::accumulate(sharers.begin(), sharers.end(), Seconds{});
    for (Seconds& amount : sharers) amount *= wanted > length ? length / wanted : 1;
    length -= std::min(wanted, length);
  };
  const Seconds whole = length;
  give(Layer::stream, Layer::stream);
  give(Layer::moving, Layer::handshake);
  give(Layer::unanswered, Layer::unanswered);
  // A connection is open during all of the above but its handshake.
  Seconds& open = amounts[place_of(Layer::open)];
  open = std::min(open, whole - amounts[place_of(Layer::handshake)]);
  return amounts;
}

void Timeline::join_older_slots() {
  const std::size_t older = slots_.size() / 4 * 2;
  for (std::size_t at = 0; at < older; at += 2) {
    Slot joined{slots_[at].start};
    for (const std::size_t half : {at, at + 1}) {
      const Amounts amounts = shared_out(slots_[half].amounts, slots_[half + 1].start - slots_[half].start);
      std::ranges::transform(joined.amounts, amounts, joined.amounts.begin(), std::plus{});
    }
    slots_[at / 2] = joined;
  }
  const auto count = static_cast<std::ptrdiff_t>(older);
  slots_.erase(slots_.begin() + count / 2, slots_.begin() + count);
}

void Timeline::extend_to(Time end) {
  constexpr Duration kShortest = 25ms;
  constexpr std::size_t kMost = 512;
  while (slots_.back().start < end) {
    if (slots_.size() == kMost) join_older_slots();
    slots_.push_back({slots_.back().start + std::max(kShortest, (end - slots_.back().start) / 256)});
  }
}

void Timeline::add(Layer layer, Time from, Time to, Seconds amount) {
  if (to <= from || amount <= 0s) return;
  extend_to(to);
  const double density = amount / (to - from);
  auto slot = std::ranges::upper_bound(slots_, from, {}, &Slot::start);
  if (slot != slots_.begin()) --slot;
  for (; slot->start < to; ++slot) {
    const Seconds overlap = std::min(to, std::next(slot)->start) - std::max(from, slot->start);
    slot->amounts.at(place_of(layer)) += overlap * density;
  }
}

TimeSpent Timeline::total(Time end, bool gave_up) const {
  TimeSpent time;
  for (std::size_t at = 0; at + 1 < slots_.size() && slots_[at].start < end; ++at) {
    const auto [stream, moving, round_trips, far_end, handshake, unanswered, open] =
        shared_out(slots_[at].amounts, std::min(end, slots_[at + 1].start) - slots_[at].start);
    const Seconds peers = far_end + (gave_up ? unanswered : 0s);
    time.moving += stream + moving;
    time.round_trips += round_trips;
    time.far_end += peers;
    time.handshakes += handshake;
    time.program += std::max<Seconds>(0s, open - stream - moving - round_trips - peers);
  }
  const Seconds connected = time.moving + time.round_trips + time.far_end + time.program;
  time.unconnected = std::max<Seconds>(0s, end - slots_.front().start - connected);
  return time;
}

}  // namespace nagle
