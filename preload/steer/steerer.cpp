#include "steer/steerer.hpp"

#include "tcp/option.hpp"

namespace nagle::steer {
namespace {

using namespace std::chrono_literals;

std::optional<RateLimit> limit_of(const Settings& policy, Key key) {
  return policy.limits(key) ? std::optional{RateLimit(static_cast<double>(policy[key].number))} : std::nullopt;
}

void advance_alone(std::optional<RateLimit>& limit, const Flow& flow) {
  RateLimit::Load load;
  load.add(flow);
  if (limit) limit->advance(flow.step().time, load);
}

bool is_busy(const std::optional<RateLimit>& limit, const Flow& flow) {
  return limit && flow.rate() > limit->limit() / 4;
}

}  // namespace

Steerer::Steerer(const Settings& policy, const Throttle& throttle, bool inherits_ceilings)
    : upload_(limit_of(policy, Key::upload)), download_(limit_of(policy, Key::download)), throttle_(throttle) {
  if (inherits_ceilings && policy.steers()) throttle_.take_over();
}

RateLimits Steerer::limits() { return {upload_ ? &*upload_ : nullptr, download_ ? &*download_ : nullptr}; }

Steerer::News Steerer::step(int fd, const Settings& policy, const LockGuard& /*guard*/) {
  News news;
  const std::optional<Sample> sample = read_counters(fd);
  if (!sample) return news;
  const bool gave_way = steering_.gives_way();
  const bool was_claimed = is_claimed();
  steering_.observe(*sample, policy, was_claimed ? RateLimits{} : limits(),
                    read_clock(CLOCK_REALTIME).time_since_epoch());
  if (steering_.has_traffic()) last_traffic_ = sample->time;
  if (policy.steers() && follow_claim(fd) != was_claimed) news.is_claimed = !was_claimed;
  if (is_claimed()) return news;

  if (was_claimed) throttle_.take_over();
  advance_alone(upload_, steering_.sending());
  advance_alone(download_, steering_.receiving());
  const Ceilings ceilings = steering_.decide(limits());
  if (throttle_.is_due(ceilings, steering_)) news.error = throttle_.apply(fd, ceilings);

  news.falls_short = shortcoming_of(*sample, policy, limits().download);
  if (steering_.gives_way() != gave_way) news.gives_way = !gave_way;
  const bool uploads = is_busy(upload_, steering_.sending());
  if (was_claimed || (!uploads && !is_busy(download_, steering_.receiving()))) busy_since_ = sample->time;
  if (sample->time - busy_since_ > 500ms) news.is_busy_under = uploads ? Key::upload : Key::download;
  return news;
}

/// Returns whether a supervisor steers the connection. One that has been killed no longer changes its signature.
bool Steerer::follow_claim(int fd) {
  constexpr Span kPatience = 3s;
  const Signature found = signature_of(read_option(fd, option_of(Key::max_rate)).number);
  if (found != claim_) traffic_since_claim_ = {};
  if (steering_.has_traffic()) traffic_since_claim_ += std::min<Span>(steering_.sending().step().length, 250ms);
  claim_ = is_claim(found) && traffic_since_claim_ < kPatience ? found : Signature::none;
  return is_claimed();
}

void Steerer::leave(int fd, const Settings& policy, const LockGuard& /*guard*/) {
  if (policy.steers() && !is_claim(signature_of(read_option(fd, option_of(Key::max_rate)).number)))
    throttle_.apply(fd, steering_.lasting(policy));
}

}  // namespace nagle::steer
