#include "monitor/connection.hpp"

namespace nagle {

Evidence evidence_between(const Reading& earlier, const Reading& later, std::string_view program) {
  const Seconds period = later.sample.time - earlier.sample.time;
  // The demand can fall, since a thread that ends takes its waiting time with it.
  const double cpu_share = later.cpu > earlier.cpu ? (later.cpu - earlier.cpu) / period : 0;
  return {later.sample, earlier.sample, period, is_ssh(program), cpu_share, later.trace.since(earlier.trace)};
}

Evidence Connection::evidence() const {
  Evidence evidence = evidence_between(first, last, owner ? owner->name : "");
  evidence.steered = steered;
  evidence.has_autos_ceiling = has_autos_ceiling();
  return evidence;
}

bool Connection::has_autos_ceiling() const { return has_auto && !steered.sending() && last.trace.ceiling_moves >= 2; }

bool Connection::needs_longer_period() const {
  const double stalls = last.trace.stalls() - first.trace.stalls();
  return stalls > 0 && stalls < kStallsThatCount && last.sample.time - first.sample.time < 1500ms;
}

bool Connection::is_with_owner() const { return owner && holds(owner->pid, descriptor); }

}  // namespace nagle
