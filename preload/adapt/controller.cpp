#include "adapt/controller.hpp"

#include <bit>

namespace nagle::adapt {
namespace {

using namespace std::chrono_literals;

template <class... Parts>
void decide(Step& step, Key key, const Parts&... evidence) {
  Decision& decision = step.decisions[step.count++];
  decision.key = key;
  decision.evidence.add(evidence...);
}

/// A stopwatch's reading after this observation. It stops at its largest.
std::uint16_t later(std::uint16_t ms, const Observation& seen) {
  return static_cast<std::uint16_t>(std::min<std::int64_t>(ms + seen.elapsed.count(), UINT16_MAX));
}

/// Corks a quick run of small writes that nobody answers. It takes twice the evidence to start as to go on.
void judge_stream(Step& step, const Observation& seen, std::uint32_t replies) {
  constexpr std::uint32_t kEnoughWrites = 32;
  Memory& memory = step.memory;
  if (!memory.stance.cork) {
    if (seen.small_writes < kEnoughWrites || seen.elapsed > 16ms || seen.small_writes / 8 < replies) return;
    memory.stance.cork = true;
    decide(step, Key::coalesce, seen.small_writes, " small writes in a row, with ", replies, " replies");
    return;
  }
  memory.corked_writes += seen.small_writes;
  memory.corked_replies += replies;
  if (memory.corked_writes < kEnoughWrites) return;
  if (memory.corked_writes / 4 < memory.corked_replies) {
    memory.stance.cork = false;
    decide(step, Key::coalesce, memory.corked_writes, " small writes drew ", memory.corked_replies, " replies");
  }
  memory.corked_writes = memory.corked_replies = 0;
}

/// A full queue stretches the round trip before it drops a packet. Loss without that warning is not congestion, yet
/// cubic slows down for it. The move to bbr is final: going back would gain nothing.
void judge_loss(Step& step, const Observation& seen) {
  constexpr std::uint32_t kSegmentsPerHarmfulLoss = 2000;
  Memory& memory = step.memory;
  memory.peak_round_trip_us = std::max(memory.peak_round_trip_us, static_cast<std::uint32_t>(seen.round_trip.count()));
  const auto lost = static_cast<std::int32_t>(seen.segments_lost - memory.segments_lost);
  if (memory.stance.bbr || lost <= 0) return;

  const std::chrono::microseconds peak{memory.peak_round_trip_us};
  const std::uint32_t sent = seen.segments_sent - memory.sent_at_last_loss;
  const bool queued = peak > seen.least_round_trip * 3 / 2;
  const bool frequent = sent / static_cast<std::uint32_t>(lost) <= kSegmentsPerHarmfulLoss;
  if (!queued && frequent && seen.unsent_bytes > 0 && seen.least_round_trip >= kShortestLossyPath) {
    memory.stance.bbr = true;
    decide(step, Key::congestion, lost, " of ", sent, " segments lost with no queue (round trip ", peak / 1ms,
           " ms, least ", seen.least_round_trip / 1ms, " ms), ", seen.unsent_bytes, " bytes waiting");
  }
  memory.segments_lost = seen.segments_lost;
  memory.sent_at_last_loss = seen.segments_sent;
  memory.peak_round_trip_us = 0;
}

/// Either measure alone can be several times too high: the flight after a burst that the smoothed round trip has not
/// felt yet, and the delivery rate when ACKs come in a bunch.
std::uint64_t sending_bytes_per_ms(const Observation& seen) {
  const auto round_trip_us = static_cast<std::uint64_t>(std::max<std::int64_t>(seen.round_trip.count(), 1));
  return std::max<std::uint64_t>(std::min(seen.bytes_in_flight * 1000 / round_trip_us, seen.delivery_rate / 1000), 1);
}

/// A peer that talks while a backlog waits is in a dialogue, and whatever is said to it joins the back of that queue.
/// The queue is cut to a quarter of a millisecond of sending, which is time enough for the program to refill it.
void judge_backlog(Step& step, const Observation& seen, std::uint32_t replies) {
  constexpr std::uint64_t kLeastKib = 16;
  constexpr std::uint64_t kMostKib = 4096;
  // A shorter backlog is worth more as a reserve for when the program is busy.
  constexpr std::uint64_t kNoticeableMs = 10;
  constexpr std::uint16_t kDialogueEndsMs = 10'000;
  constexpr std::uint16_t kLastingFallMs = 1000;  // longer than a recovery, or bbr's pause to measure the round trip
  Memory& memory = step.memory;
  const std::uint64_t bytes_per_ms = sending_bytes_per_ms(seen);
  const auto fitting =
      static_cast<std::uint16_t>(std::bit_floor(std::clamp(bytes_per_ms / 4 / 1024, kLeastKib, kMostKib)));
  const std::uint16_t present = memory.stance.low_water_kib;
  const bool too_long = seen.unsent_bytes > 0 && 4 * fitting <= present;
  memory.one_way_ms = replies == 0 ? later(memory.one_way_ms, seen) : 0;
  memory.too_long_ms = too_long ? later(memory.too_long_ms, seen) : 0;

  if (present == 0) {
    const std::uint64_t backlog_ms = seen.unsent_bytes / bytes_per_ms;
    if (!seen.duplex || memory.needs_long_queue) return;
    if (replies == 0 || backlog_ms < kNoticeableMs || seen.unsent_bytes < 4096U * fitting) return;
    memory.stance.low_water_kib = fitting;
    decide(step, Key::notsent_lowat, "the peer talks while ", seen.unsent_bytes, " bytes (", backlog_ms, " ms) wait");
  } else if (!seen.duplex) {
    memory.stance.low_water_kib = 0;
    memory.needs_long_queue = true;
    decide(step, Key::notsent_lowat, "the program waits to write without reading");
  } else if (memory.one_way_ms >= kDialogueEndsMs && seen.unsent_bytes > 0) {
    memory.stance.low_water_kib = 0;
    decide(step, Key::notsent_lowat, "the peer has been silent for ", kDialogueEndsMs / 1000, " s");
  } else if (fitting >= 4 * present || memory.too_long_ms >= kLastingFallMs) {
    memory.stance.low_water_kib = fitting;
    decide(step, Key::notsent_lowat, "the rate has ", too_long ? "fallen" : "grown", " to ", bytes_per_ms / 125,
           " Mbit/s");
  }
}

/// A login is a few exchanges, each of which can stall, and would be over before there was evidence. So it is
/// acknowledged at once without any.
void judge_opening(Step& step, const Observation& seen) {
  const bool opening = seen.segments_received < kOpeningSegments;
  if (opening == step.memory.stance.quickack) return;
  step.memory.stance.quickack = opening;
  decide(step, Key::quickack, opening ? "for" : "after", " the peer's first ", kOpeningSegments, " segments");
}

/// A peer with Nagle on holds the rest of its message until its start is acknowledged. Quick ACKs hide that evidence,
/// so they are dropped now and then to see whether they are still needed.
void judge_stalls(Step& step, const Observation& seen) {
  constexpr std::uint16_t kRetrialMs = 60'000;
  Memory& memory = step.memory;
  // While this end is still sending, the peer's pauses have another cause.
  const std::uint32_t stalls = seen.unsent_bytes == 0 ? seen.stalled_reads : 0;
  memory.calm_ms = stalls > 0 && !memory.stance.quickack ? 0 : later(memory.calm_ms, seen);
  if (memory.calm_ms >= kRetrialMs) {
    if (memory.stance.quickack) decide(step, Key::quickack, "on trial after ", kRetrialMs / 1000, " s");
    memory.stance.quickack = false;
    memory.stalls = 0;
    memory.calm_ms = 0;
  } else if (!memory.stance.quickack && (memory.stalls += stalls) >= 2) {
    memory.stance.quickack = true;
    decide(step, Key::quickack, memory.stalls, " messages from the peer stalled for the time of a delayed ACK");
  }
}

}  // namespace

Value Stance::value_of(Key key) const {
  switch (key) {
    // Corking joins what is worth joining, and unlike Nagle's algorithm it ends when the program waits.
    case Key::nagle: return Value::of(0);
    // The window scale is fixed at the handshake, before anything can be observed.
    case Key::sndbuf:
    case Key::rcvbuf: return Value::of(kAutotune);
    case Key::congestion: return bbr ? Value::named("bbr") : Value{};
    case Key::notsent_lowat: return low_water_kib != 0 ? Value::of(low_water_kib * 1024) : Value{};
    case Key::quickack: return quickack ? Value::of(1) : Value{};
    case Key::coalesce: return Value::of(static_cast<std::int64_t>(cork ? Coalesce::cork : Coalesce::off));
    default: return {};
  }
}

Value marking_for(const Value& marking) {
  // Lower effort, the old "throughput" bit, CS1 and the AF1x classes.
  constexpr std::array<std::int64_t, 6> kBulk{0x04, 0x08, 0x20, 0x28, 0x30, 0x38};
  return marking.is_set() && std::ranges::count(kBulk, marking.number) != 0 ? Value::of(0) : Value{};
}

Step advance(const Memory& memory, const Observation& seen) {
  Step step{memory};
  const std::uint32_t replies = seen.segments_received - memory.segments_received;
  step.memory.segments_received = seen.segments_received;
  judge_stream(step, seen, replies);
  judge_loss(step, seen);
  judge_backlog(step, seen, replies);
  if (memory.segments_received < kOpeningSegments) {
    judge_opening(step, seen);
  } else {
    judge_stalls(step, seen);
  }
  return step;
}

}  // namespace nagle::adapt
