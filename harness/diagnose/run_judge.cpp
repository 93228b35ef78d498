#include "diagnose/run_judge.hpp"

#include <algorithm>
#include <utility>

#include "diagnose/rules.hpp"

namespace nagle {
namespace {

using Layer = Timeline::Layer;

Time start_of(const Evidence& evidence) {
  return evidence.sample.time - std::chrono::duration_cast<Duration>(evidence.period);
}

bool is_any(Cause /*cause*/) { return true; }
bool is_far_ends(Cause cause) { return cause == Cause::receiver || cause == Cause::sender; }
bool is_programs(Cause cause) { return cause == Cause::program || cause == Cause::cpu; }

/// Whether the run's processes used a core for about `span`, besides what their start took.
bool computed_for(Seconds span, const TimeSpent& time, const RunEnd& end) {
  return end.cpu - (time.unconnected - time.handshakes) >= 0.75 * span;
}

}  // namespace

const Diagnosis& Judgement::main() const {
  if (is_wait(limits.main().cause)) return limits.main();
  return is_download ? limits.receiving : limits.sending;
}

void RunJudge::Votes::add(const Diagnosis& diagnosis, Seconds period) {
  constexpr std::size_t kKept = 15;
  bytes += diagnosis.rate * period.count();
  time += period;
  if (recent.size() == kKept) recent.erase(recent.begin());
  recent.push_back(diagnosis);
}

Diagnosis RunJudge::Votes::typical() const {
  std::vector<Diagnosis> sorted = recent;
  std::ranges::sort(sorted, {}, [](const Diagnosis& each) { return std::max(each.rate, each.shared_rate); });
  Diagnosis middle = sorted[sorted.size() / 2];
  // One period's rate can be above the link's, when a repair hands on all that had arrived behind a gap.
  middle.rate = bytes / time.count();
  // While TCP speeds up, each window and buffer is the limit for a moment, and much moves then.
  return rules::sure_if(middle.sure && time >= std::min<Seconds>(750ms, 20 * middle.base_rtt), middle);
}

std::optional<Diagnosis> RunJudge::Direction::long_wait(Seconds least) const {
  if (last_hang) return last_hang;
  std::optional<Diagnosis> longest;
  for (const auto& [key, votes] : waits) {
    // Each wait begins as a suspicion, so that time counts too once it is confirmed.
    const auto suspected = waits.find({key.first, false});
    const Seconds time = votes.time + (key.second && suspected != waits.end() ? suspected->second.time : 0s);
    if (time > least) std::tie(longest, least) = std::pair(votes.recent.back(), time);
  }
  return longest;
}

std::optional<Diagnosis> RunJudge::Direction::heaviest(bool (*counts)(Cause)) const {
  std::optional<Diagnosis> found;
  double most = 0;
  for (const auto& [key, votes] : throughput) {
    const Diagnosis typical = votes.typical();
    const double weight = typical.sure ? votes.bytes : votes.bytes / 4;
    if (counts(key.first) && weight > most) std::tie(found, most) = std::pair(typical, weight);
  }
  return found;
}

void RunJudge::add_period(const Evidence& evidence, Time waits_end) {
  constexpr std::size_t kLargestBatch = 1024;
  const Time middle = start_of(evidence) + (evidence.sample.time - start_of(evidence)) / 2;
  if (batch_.size() == kLargestBatch || (!batch_.empty() && middle > batch_.front().sample.time)) judge_batch();
  batch_.push_back(evidence);
  waits_ends_.push_back(waits_end);
}

void RunJudge::add_connection(const Life& life, Seconds rtt) {
  first_connection_ = std::min(first_connection_, life.opened);
  // A handshake that takes longer has gone unanswered, and is no round trip.
  const Time answered = life.connected - std::chrono::duration_cast<Duration>(rtt);
  timeline_.add(Layer::handshake, std::max(life.opened, answered), life.connected);
  timeline_.add(life.peer_ended_it ? Layer::far_end : Layer::unanswered, life.last_word, life.closed);
  timeline_.add(Layer::open, life.connected, life.closed);
}

void RunJudge::add_time(const Evidence& evidence, const Limits& limits, Time end) {
  const TimeSpent time = time_spent(evidence, limits);
  const Seconds span = evidence.waits.total();
  const Time start = end - std::chrono::duration_cast<Duration>(span);
  timeline_.add(time.moving > 0.75 * span ? Layer::stream : Layer::moving, start, end, time.moving);
  timeline_.add(Layer::round_trips, start, end, time.round_trips);
  timeline_.add(Layer::far_end, start, end, time.far_end);
  disputed_ += std::min(time.far_end, evidence.waits.disputed);
  if (const Seconds rtt = trip_of(evidence.sample); rtt > 0s) {
    trips_time_ += time.round_trips;
    trips_ += time.round_trips / rtt;
  }
}

void RunJudge::judge_batch() {
  const std::vector<Evidence> batch = std::exchange(batch_, {});
  const std::vector<Time> waits_ends = std::exchange(waits_ends_, {});
  const std::vector<Limits> limits = judge(batch);
  giving_way_.add(batch, limits);
  Seconds moving{};
  std::map<std::pair<Direction*, Cause>, std::pair<const Diagnosis*, Seconds>> waits;
  for (std::size_t at = 0; at < batch.size(); ++at) {
    const Seconds period = batch[at].period;
    add_time(batch[at], limits[at], waits_ends[at]);
    ssh_ = ssh_ || batch[at].ssh;
    for (const Diagnosis* diagnosis : {&limits[at].sending, &limits[at].receiving}) {
      Direction& direction = diagnosis->receiving ? receiving_ : sending_;
      const double bytes = diagnosis->rate * period.count();
      direction.bytes += bytes;
      if (is_wait(diagnosis->cause)) {
        waits[{&direction, diagnosis->cause}] = {diagnosis, period};
      } else if (diagnosis->cause != Cause::idle && (bytes >= kLeastBytes || diagnosis->cause == Cause::receiver)) {
        direction.throughput[{diagnosis->cause, diagnosis->sure}].add(*diagnosis, period);
        if (bytes >= kLeastBytes) moving = std::max(moving, period);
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
    direction->waits[{cause, diagnosis->sure}].add(*diagnosis, period);
    if (diagnosis->sure && (cause == Cause::dead_peer || cause == Cause::mtu)) direction->last_hang = *diagnosis;
  }
}

/// The limit of a run that spent less time moving data than on something else.
std::optional<Diagnosis> RunJudge::limit_outside_transit(const Judgement& judgement, const RunEnd& end) const {
  constexpr double kLeastTrips = 5;
  const TimeSpent& time = judgement.time;
  const Seconds elapsed = end.time - start_;
  const Direction& direction = judgement.is_download ? receiving_ : sending_;
  const Diagnosis figures{.rate = direction.bytes / elapsed.count(),
                          .base_rtt = judgement.trip,
                          .rtt = judgement.trip,
                          .receiving = judgement.is_download,
                          .ssh = ssh_};

  // A link is not full while it waits for the far end for half as long as it carries data.
  const bool link_waits = judgement.main().cause == Cause::link && time.far_end >= time.moving / 2;
  const Seconds moving = link_waits ? 0s : time.moving;
  const Seconds trips = time.round_trips + time.handshakes;
  const Seconds longest = std::max({moving, trips, time.far_end, time.program});
  if (longest == moving) return std::nullopt;
  if (longest == trips) {
    const bool counts = judgement.trip > 0s && trips >= kLeastTrips * judgement.trip && trips >= elapsed / 4;
    return counts ? rules::concluded(figures, Cause::round_trips) : figures;
  }
  if (direction.bytes < kLeastBytes) return figures;
  const bool is_far = longest == time.far_end;
  Cause cause = !is_far ? Cause::program : judgement.is_download ? Cause::sender : Cause::receiver;
  // The process that works need not be the one that has the connection, as with rsync and its ssh.
  const std::optional<Diagnosis> seen = direction.heaviest(is_far ? is_far_ends : is_programs);
  if (!is_far && (computed_for(time.program, time, end) || (seen && seen->cause == Cause::cpu))) cause = Cause::cpu;
  // A short wait may be a login's, and a program that is silent after a download has not been slow to read it.
  const bool is_plain = longest >= 500ms && !(cause == Cause::program && judgement.is_download);
  return rules::sure_if(is_plain || (seen && seen->sure), rules::concluded(figures, cause, is_far));
}

Judgement RunJudge::conclude(const RunEnd& end, std::optional<double> loss) {
  judge_batch();
  Judgement judgement{.time = timeline_.total(end.time, end.failed && end.cpu < (end.time - start_) / 2),
                      .before_first_connection = std::clamp(first_connection_, start_, end.time) - start_,
                      .trip = trips_ > 0 ? trips_time_ / trips_ : 0s,
                      .is_download = receiving_.bytes > sending_.bytes,
                      .gave_way = giving_way_.outcome()};
  TimeSpent& time = judgement.time;
  if (time.round_trips > 0s) judgement.at_once = trips_time_ / time.round_trips;
  if (const Seconds disputed = std::min(disputed_, time.far_end); computed_for(time.program + disputed, time, end)) {
    time.far_end -= disputed;
    time.program += disputed;
  }
  auto& [sending, receiving] = judgement.limits;
  const auto find = [](const Direction& direction, Diagnosis& limit) {
    limit = direction.heaviest(is_in_transit).value_or(direction.heaviest(is_any).value_or(limit));
    if (limit.cause == Cause::round_trips) limit.sure = false;
  };
  find(sending_, sending);
  find(receiving_, receiving);
  if (loss && *loss > 0) sending.loss = *loss;

  // A stall that was cured early on has cost little.
  const Seconds least = std::max<Seconds>(moving_, end.failed ? 0s : Seconds(end.time - start_) / 4);
  sending = sending_.long_wait(least).value_or(sending);
  receiving = receiving_.long_wait(least).value_or(receiving);
  if (is_wait(judgement.main().cause)) return judgement;

  if (const auto limit = limit_outside_transit(judgement, end)) {
    (judgement.is_download ? receiving : sending) = *limit;
    if (limit->cause == Cause::round_trips) {
      sending = receiving = *limit;
      sending.receiving = false;
      receiving.receiving = true;
    }
  }
  return judgement;
}

}  // namespace nagle
