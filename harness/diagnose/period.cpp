// Judges one period. Connections that ran at the same time may have shared a link.
#include <algorithm>
#include <cmath>
#include <map>

#include "diagnose/judge.hpp"
#include "diagnose/rules.hpp"

namespace nagle {
namespace {

/// One direction of one connection.
struct Member {
  Diagnosis* diagnosis;
  const Evidence* evidence;
};
using Members = std::vector<Member>;

bool fills_link(const Member& member) { return member.diagnosis->cause == Cause::link && member.diagnosis->sure; }

Seconds longest_queue(const Members& members) {
  Seconds longest{};
  for (const Member& member : members) {
    if (fills_link(member)) longest = std::max(longest, member.diagnosis->queue());
  }
  return longest;
}

/// Connections may have followed one another, so their rates cannot simply be added.
void share_link(const Members& members) {
  double bytes = 0;
  Seconds busy{};
  Seconds start = Seconds::max();
  Seconds end = Seconds::min();
  for (const auto& [diagnosis, evidence] : members) {
    const Seconds time = evidence->sample.time.time_since_epoch();
    bytes += diagnosis->rate * evidence->period.count();
    busy += evidence->period;
    start = std::min(start, time - evidence->period);
    end = std::max(end, time);
  }
  const auto sharers = static_cast<std::size_t>(std::lround(busy / (end - start)));
  if (sharers < 2) return;
  for (const auto& [diagnosis, evidence] : members) {
    // What a full link drops looks like random loss to a connection that has little of its queue.
    if (diagnosis->cause == Cause::loss) *diagnosis = rules::concluded(*diagnosis, Cause::link);
    if (diagnosis->cause != Cause::link) continue;
    diagnosis->sure = true;
    diagnosis->sharers = sharers;
    diagnosis->shared_rate = bytes / (end - start).count();
  }
}

/// Connections to one peer share a link. So do those to several, if they all wait equally long in a queue.
void find_shared_links(std::vector<Members> by_peer) {
  std::erase_if(by_peer, [](const Members& members) { return std::ranges::none_of(members, fills_link); });
  if (by_peer.empty()) return;
  const auto [shortest, longest] = std::ranges::minmax(by_peer, {}, longest_queue);
  if (longest_queue(shortest) >= 5ms && longest_queue(longest) <= 1.3 * longest_queue(shortest)) {
    Members all;
    for (const Members& members : by_peer) all.insert(all.end(), members.begin(), members.end());
    by_peer = {all};
  }
  std::ranges::for_each(by_peer, share_link);
}

}  // namespace

const Diagnosis& Limits::main() const {
  const auto weight = [](const Diagnosis& each) {
    return std::tuple(is_wait(each.cause), each.cause != Cause::idle, each.rate);
  };
  return weight(receiving) > weight(sending) ? receiving : sending;
}

Limits judge(const Evidence& evidence) { return {rules::diagnose(evidence), rules::diagnose_download(evidence)}; }

std::vector<Limits> judge(std::vector<Evidence> connections) {
  struct Path {
    Seconds least_rtt = Seconds::max();
    Members sending;
    Members receiving;
  };
  std::map<decltype(Address::bytes), Path> paths;
  for (const Evidence& evidence : connections) {
    Seconds& least = paths[evidence.sample.peer.bytes].least_rtt;
    if (evidence.sample.min_rtt() > 0s) least = std::min<Seconds>(least, evidence.sample.min_rtt());
  }
  std::vector<Limits> limits(connections.size());
  for (std::size_t at = 0; at < connections.size(); ++at) {
    Evidence& evidence = connections[at];
    Path& path = paths[evidence.sample.peer.bytes];
    evidence.path_rtt = path.least_rtt;
    limits[at] = judge(evidence);
    if (limits[at].sending.cause != Cause::idle) path.sending.push_back({&limits[at].sending, &evidence});
    if (limits[at].receiving.cause != Cause::idle) path.receiving.push_back({&limits[at].receiving, &evidence});
  }
  for (const auto direction : {&Path::sending, &Path::receiving}) {
    std::vector<Members> by_peer;
    by_peer.reserve(paths.size());
    for (auto& [peer, path] : paths) by_peer.push_back(std::move(path.*direction));
    find_shared_links(std::move(by_peer));
  }
  return limits;
}

TimeSpent time_spent(const Evidence& evidence, const Limits& limits) {
  const Waits& waits = evidence.waits;
  TimeSpent time{.moving = waits.sending + waits.arriving,
                 .round_trips = waits.round_trips,
                 .far_end = waits.far_end,
                 .program = waits.program};
  (waits.peer_sets_the_pace() ? time.far_end : time.round_trips) += waits.prompted;
  const auto move = [](Seconds& from, Seconds& to, Seconds most) {
    const Seconds amount = std::clamp<Seconds>(most, 0s, from);
    from -= amount;
    to += amount;
  };

  const Diagnosis& limit = limits.main();
  if (limit.cause == Cause::mtu || limit.cause == Cause::dead_peer) move(time.moving, time.far_end, time.moving);
  if (limit.cause == Cause::receiver)
    move(time.moving, time.far_end, rules::growth(evidence, &tcp_info::tcpi_rwnd_limited) * 1us);
  if (!limit.sure) return time;
  if (limit.cause == Cause::sender) move(time.moving, time.far_end, waits.arriving);
  if (limit.cause == Cause::cpu || limit.cause == Cause::program) move(time.moving, time.program, waits.arriving);
  // Under these limits, the silences within the period are no end's choice.
  Seconds* whole = is_in_transit(limit.cause)    ? &time.moving
                   : limit.cause == Cause::stall ? &time.round_trips
                   : limit.cause == Cause::cpu   ? &time.program
                                                 : nullptr;
  for (Seconds* part : {&time.round_trips, &time.far_end, &time.program}) {
    if (whole != nullptr) move(*part, *whole, evidence.period - *whole);
  }
  return time;
}

}  // namespace nagle
