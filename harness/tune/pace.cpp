#include "tune/pace.hpp"

#include <algorithm>

namespace nagle::tune {
namespace {

/// A search that finds a cure and confirms it takes about this many.
constexpr double kRunsPlanned = 15;
/// Bytes arrive in bursts, a round trip or an ssh packet apart, so an interval must contain many of each.
constexpr double kRoundTrips = 12;
constexpr double kLeastBytes = 256 * 1024;
constexpr Seconds kShortestInterval = 600ms;
/// The kernel's shortest retransmission timeout.
constexpr Seconds kShortestStall = 200ms;
/// Slow start overshoots, and under loss the window takes this long to come down to what the path sustains.
constexpr double kRoundTripsToConverge = 40;

/// A receiving ssh falls a whole window behind only on a path that is this short, or this fast in bytes per second.
constexpr Seconds kNearby = 1ms;
constexpr double kFast = 10e6;
constexpr Seconds kLongestCrawl = 3s;

/// The last checkpoint that is no later than `time`, or else the first.
std::size_t checkpoint_at(std::span<const Checkpoint> checkpoints, Seconds time) {
  const auto later = std::ranges::upper_bound(checkpoints, time, {}, &Checkpoint::time);
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(later - checkpoints.begin() - 1, 0));
}

double rate_between(const Checkpoint& from, const Checkpoint& to) {
  return to.time > from.time ? (to.bytes - from.bytes) / (to.time - from.time).count() : 0;
}

/// Whether a fast transfer spent a notable part of the time since `from` far below its peak. Once in a connection, on a
/// busy machine, the receiving ssh falls behind and enlarges its buffer by copying megabytes for each packet. For a
/// second or so that gives an even rate of a fortieth of the real one.
bool crawls(std::span<const Checkpoint> checkpoints, std::size_t from, Seconds rtt) {
  double peak = 0;
  for (std::size_t at = 1; at < checkpoints.size(); ++at) {
    peak = std::max(peak, rate_between(checkpoints[at - 1], checkpoints[at]));
  }
  Seconds slow{};
  for (std::size_t at = from + 1; at < checkpoints.size(); ++at) {
    if (rate_between(checkpoints[at - 1], checkpoints[at]) < peak / 5)
      slow += checkpoints[at].time - checkpoints[at - 1].time;
  }
  return peak >= (rtt < kNearby ? kFast / 4 : kFast) && slow > (checkpoints.back().time - checkpoints[from].time) / 10;
}

}  // namespace

Seconds time_per_run(Seconds budget, Seconds login) { return std::max<Seconds>(budget / kRunsPlanned - login, 300ms); }

Interval latest_interval(std::span<const Checkpoint> checkpoints, Seconds now, Seconds rtt, Seconds run_time) {
  const Checkpoint& last = checkpoints.back();
  const Seconds for_bytes(kLeastBytes / std::max(rate_between(checkpoints.front(), last), 1.0));
  const Seconds wanted = std::max({kShortestInterval, kRoundTrips * rtt, for_bytes});
  const Seconds length = std::min(wanted, run_time / 1.5);

  Interval interval{.from = checkpoint_at(checkpoints, last.time - length)};
  const double rate = rate_between(checkpoints[interval.from], last);
  const double before = rate_between(checkpoints[checkpoint_at(checkpoints, last.time - 1.5 * length)],
                                     checkpoints[checkpoint_at(checkpoints, last.time - 0.5 * length)]);

  const Seconds soonest = std::max(1.5 * length, std::min(kRoundTripsToConverge * rtt, run_time));
  // Just after a stall the two rates agree only because both average over it.
  const auto recent = checkpoints.subspan(interval.from);
  const bool stalled = std::ranges::adjacent_find(recent, [length](const Checkpoint& one, const Checkpoint& next) {
                         return next.time - one.time > std::max(length / 2, kShortestStall);
                       }) != recent.end();
  // A large fall is the end of a burst into some buffer. A small one is congestion control at work.
  interval.steady = last.time >= soonest && !stalled && rate > 0 && rate <= 1.1 * before && rate >= 0.8 * before;
  interval.enough = interval.steady || now >= std::min(8 * wanted, 3 * run_time);
  // Nearby, a run that ended in the crawl would mislead more than a small budget's runs are worth.
  const Seconds patience = rtt < kNearby ? kLongestCrawl : std::min(kLongestCrawl, 2 * run_time);
  if (now < patience && crawls(checkpoints, interval.from, rtt)) interval.steady = interval.enough = false;
  return interval;
}

}  // namespace nagle::tune
