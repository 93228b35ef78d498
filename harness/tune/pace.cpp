#include "tune/pace.hpp"

#include <algorithm>

namespace nagle::tune {
namespace {

/// A search that finds a cure and confirms it takes about this many.
constexpr double kRunsPlanned = 15;
/// Bytes arrive in bursts, a round trip or an ssh packet apart, so a stretch must hold many of each.
constexpr double kRoundTrips = 12;
constexpr double kLeastBytes = 256 * 1024;
constexpr Seconds kShortestStretch = 600ms;
/// The kernel's shortest retransmission timeout.
constexpr Seconds kShortestStall = 200ms;
/// Slow start overshoots, and under loss the window takes this long to come down to what the path sustains.
constexpr double kRoundTripsToSettle = 40;

/// The last mark that is no later than `time`, or else the first.
std::size_t mark_at(std::span<const Mark> marks, Seconds time) {
  const auto later = std::ranges::upper_bound(marks, time, {}, &Mark::time);
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(later - marks.begin() - 1, 0));
}

double rate_between(const Mark& from, const Mark& to) {
  return to.time > from.time ? (to.bytes - from.bytes) / (to.time - from.time).count() : 0;
}

}  // namespace

Seconds allowance_for(Seconds budget, Seconds login) { return std::max<Seconds>(budget / kRunsPlanned - login, 300ms); }

Stretch latest_stretch(std::span<const Mark> marks, Seconds now, Seconds rtt, Seconds allowance) {
  const Mark& last = marks.back();
  const Seconds for_bytes(kLeastBytes / std::max(rate_between(marks.front(), last), 1.0));
  const Seconds wanted = std::max({kShortestStretch, kRoundTrips * rtt, for_bytes});
  const Seconds length = std::min(wanted, allowance / 1.5);

  Stretch stretch{.from = mark_at(marks, last.time - length)};
  const double rate = rate_between(marks[stretch.from], last);
  const double before =
      rate_between(marks[mark_at(marks, last.time - 1.5 * length)], marks[mark_at(marks, last.time - 0.5 * length)]);

  const Seconds soonest = std::max(1.5 * length, std::min(kRoundTripsToSettle * rtt, allowance));
  // Just after a stall both rates are averages over it, and agree only in that.
  const auto recent = marks.subspan(stretch.from);
  const bool stalled = std::ranges::adjacent_find(recent, [length](const Mark& one, const Mark& next) {
                         return next.time - one.time > std::max(length / 2, kShortestStall);
                       }) != recent.end();
  // A large fall is the end of a burst into some buffer. A small one is congestion control at work.
  stretch.settled = last.time >= soonest && !stalled && rate > 0 && rate <= 1.1 * before && rate >= 0.8 * before;
  stretch.enough = stretch.settled || now >= std::min(8 * wanted, 3 * allowance);
  return stretch;
}

}  // namespace nagle::tune
