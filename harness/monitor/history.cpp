#include "monitor/history.hpp"

namespace nagle {
namespace {

constexpr auto kPeriod = 500ms;

/// All connections share the periods' bounds, so that they can be judged together.
auto period_of(const Sample& sample) { return sample.time.time_since_epoch() / kPeriod; }

/// The one that a connection's own period overlaps most. Its first and last are shorter.
auto middle_period(const Evidence& evidence) {
  return (evidence.sample.time.time_since_epoch() - std::chrono::duration_cast<Duration>(evidence.period / 2)) /
         kPeriod;
}

/// Most connections are idle, and are not worth a diagnosis.
bool is_eventful(const Connection& connection) {
  const auto moved = [](const Reading& reading) {
    return static_cast<double>(reading.sample.bytes_delivered() + reading.sample.info.tcpi_bytes_received);
  };
  const Sample& sample = connection.last.sample;
  return moved(connection.last) - moved(connection.first) >= kLeastBytes ||
         connection.last.trace.stalls() > connection.first.trace.stalls() || sample.info.tcpi_retransmits > 0 ||
         sample.info.tcpi_probes > 0 || sample.has_gap;
}

/// Whether it is held to so low a rate that one period is too short to show it.
bool is_trickling(const Connection& connection) {
  const auto has_backlog = [](const Reading& reading) { return reading.sample.info.tcpi_notsent_bytes > 0; };
  const bool held = connection.steered.receiving() || (has_backlog(connection.first) && has_backlog(connection.last));
  return held && connection.last_traffic > connection.first.sample.time && !is_eventful(connection) &&
         connection.last.sample.time - connection.first.sample.time < 20s;
}

}  // namespace

void LimitHistory::read(Connection& connection) {
  const Sample& sample = connection.last.sample;
  if (period_of(sample) != period_of(connection.first.sample) &&
      sample.time - connection.first.sample.time >= kPeriod / 2 && !connection.needs_longer_period() &&
      !is_trickling(connection)) {
    end_period(connection);
  }
}

void LimitHistory::ended(Connection& connection) {
  if (connection.last.sample.time - connection.first.sample.time >= kPeriod / 5) end_period(connection);
}

void LimitHistory::end_period(Connection& connection) {
  connection.last.cpu = {};
  if (connection.owner && is_eventful(connection)) {
    // One reading of a process's CPU time serves all its connections.
    if (now() - cpu_time_ > 15ms) cpu_.clear();
    if (cpu_.empty()) cpu_time_ = now();
    const auto [entry, is_new] = cpu_.try_emplace(connection.owner->pid);
    if (is_new) entry->second = cpu_demand(connection.owner->pid);
    connection.last.cpu = entry->second;
    Evidence evidence = connection.evidence();
    if (connection.first.cpu == Seconds::zero()) evidence.cpu_share = 0;

    if (!batch_.empty() && middle_period(evidence) > middle_period(batch_.back().evidence)) judge_batch();
    batch_.push_back({connection.peer.address, evidence});
  }
  connection.first = connection.last;
}

void LimitHistory::vote(Votes& votes, const Diagnosis& diagnosis, double weight, Seconds period) {
  constexpr std::size_t kKept = 15;
  votes.weight += weight;
  votes.time += period;
  if (votes.recent.size() == kKept) votes.recent.erase(votes.recent.begin());
  votes.recent.push_back(diagnosis);
}

void LimitHistory::judge_batch() {
  const std::vector<PeerEvidence> batch = std::exchange(batch_, {});
  const std::vector<Limits> limits = diagnose_together(batch);
  Seconds moving{};
  std::map<std::pair<Direction*, Cause>, std::pair<const Diagnosis*, Seconds>> waits;
  for (std::size_t at = 0; at < batch.size(); ++at) {
    const Seconds period = batch[at].evidence.period;
    for (const Diagnosis* diagnosis : {&limits[at].sending, &limits[at].receiving}) {
      Direction& direction = diagnosis->receiving ? receiving_ : sending_;
      const double bytes = diagnosis->rate * period.count();
      if (is_wait(diagnosis->cause)) {
        waits[{&direction, diagnosis->cause}] = {diagnosis, period};
      } else if (diagnosis->cause != Cause::idle && bytes >= kLeastBytes) {
        vote(direction.throughput[{diagnosis->cause, diagnosis->sure}], *diagnosis, bytes, period);
        moving = std::max(moving, period);
      }
    }
  }
  // A connection that hangs while others move does not hold the command up.
  if (moving > 0s) {
    moving_ += moving;
    sending_.last_hang = receiving_.last_hang = std::nullopt;
    return;
  }
  for (const auto& [key, wait] : waits) {
    const auto& [direction, cause] = key;
    const auto& [diagnosis, period] = wait;
    vote(direction->waits[{cause, diagnosis->sure}], *diagnosis, period.count(), period);
    if (diagnosis->sure && (cause == Cause::dead_peer || cause == Cause::mtu)) direction->last_hang = *diagnosis;
  }
}

std::optional<Diagnosis> LimitHistory::verdict(Direction& direction) const {
  if (direction.last_hang) return direction.last_hang;
  const auto weight = [](const Poll::value_type& entry) { return entry.second.weight; };
  Poll& waits = direction.waits;
  // Each wait begins as a suspicion, so that time counts too once it is confirmed.
  for (auto& [key, votes] : waits) {
    const auto suspected = waits.find({key.first, false});
    if (key.second && suspected != waits.end()) votes.weight += std::exchange(suspected->second.weight, 0);
  }
  if (const auto longest = std::ranges::max_element(waits, {}, weight);
      longest != waits.end() && longest->second.weight > moving_.count()) {
    return longest->second.recent.back();
  }
  std::optional<Diagnosis> verdict;
  double heaviest = 0;
  for (auto& [key, votes] : direction.throughput) {
    std::ranges::sort(votes.recent, {}, [](const Diagnosis& each) { return std::max(each.rate, each.shared_rate); });
    Diagnosis typical = votes.recent[votes.recent.size() / 2];
    // While TCP speeds up, each window and buffer is the limit for a moment, and much moves then.
    typical.sure = typical.sure && votes.time >= std::min<Seconds>(1.5 * kPeriod, 20 * typical.base_rtt);
    const double bytes = typical.sure ? votes.weight : votes.weight / 4;
    if (bytes > heaviest) std::tie(verdict, heaviest) = std::pair(typical, bytes);
  }
  return verdict;
}

Limits LimitHistory::finish() {
  judge_batch();
  const Limits idle{};
  return {verdict(sending_).value_or(idle.sending), verdict(receiving_).value_or(idle.receiving)};
}

}  // namespace nagle
