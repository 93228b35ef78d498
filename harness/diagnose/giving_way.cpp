#include "diagnose/giving_way.hpp"

#include <cmath>

#include "diagnose/rules.hpp"

namespace nagle {

void GivingWay::add(std::span<const Evidence> connections, std::span<const Limits> limits) {
  Level period;
  for (std::size_t at = 0; at < connections.size(); ++at) {
    const Evidence& evidence = connections[at];
    const Diagnosis& limit = std::max(limits[at].sending, limits[at].receiving,
                                      [](const auto& one, const auto& other) { return one.rate < other.rate; });
    const Waits& waits = evidence.waits;
    if (evidence.steered.max_delay == kUnlimited || waits.sending + waits.arriving < waits.total() / 2) continue;
    const Seconds target = evidence.steered.max_delay * 1us;
    const double lost =
        rules::growth(evidence, limit.receiving ? &tcp_info::tcpi_rcv_ooopack : &tcp_info::tcpi_total_retrans);
    period.rate += limit.rate;
    period.time = std::max(period.time, evidence.period);
    if (limit.queue() > target || lost > 0) period.pressed = period.time;
    if (limit.queue() > 3 * target + 20ms) period.crowded = period.time;
  }
  if (period.time == 0s) return;
  Level& level = levels_[std::lround(10 * std::log(1 + period.rate))];
  level = {period.rate, level.time + period.time, level.pressed + period.pressed, level.crowded + period.crowded};
}

GivingWay::Outcome GivingWay::outcome() const {
  constexpr auto kLongEnough = 900ms;
  double best = 0;
  Seconds free{};
  Outcome slowed{.cost = 0s};
  Outcome crowded;
  for (const auto& [rank, level] : levels_) {
    const auto& [rate, time, pressed, crowded_time] = level;
    free += time - crowded_time;
    if (best == 0 && free >= kLongEnough) best = rate;
    crowded.time += crowded_time;
    if (rate >= 0.6 * best) continue;
    slowed.time += pressed;
    slowed.cost = slowed.cost.value_or(0s) + pressed * (1 - rate / best);
  }
  if (slowed.time >= kLongEnough) return slowed;
  return crowded.time >= 2 * kLongEnough ? crowded : Outcome{};
}

}  // namespace nagle
