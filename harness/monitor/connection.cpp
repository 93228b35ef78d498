#include "monitor/connection.hpp"

namespace nagle {

Evidence evidence_between(const Reading& earlier, const Reading& later, std::string_view program) {
  const Seconds period = later.sample.time - earlier.sample.time;
  // The demand can fall, since a thread that ends takes its waiting time with it.
  const double cpu_share = later.cpu > earlier.cpu ? (later.cpu - earlier.cpu) / period : 0;
  return {.sample = later.sample,
          .earlier = earlier.sample,
          .period = period,
          .ssh = is_ssh(program),
          .cpu_share = cpu_share,
          .trace = later.trace.since(earlier.trace),
          .waits = later.turns.waits().since(earlier.turns.waits()),
          .own_window = ssh_window_of(program)};
}

void Connection::take(const Sample& sample) {
  const Sample before = std::exchange(last.sample, sample);
  if (sample.info.tcpi_data_segs_out != before.info.tcpi_data_segs_out ||
      sample.info.tcpi_data_segs_in != before.info.tcpi_data_segs_in) {
    last_traffic = sample.time;
  }
  last.trace.add(before, sample);
  last.turns.add(before, sample, owner && is_ssh(owner->name));
}

Evidence Connection::evidence() const {
  Evidence evidence = evidence_between(first, last, owner ? owner->name : "");
  evidence.steered = steered;
  evidence.has_autos_ceiling = has_autos_ceiling();
  evidence.still_climbs = has_auto && !steered.sending() && evidence.trace.capped > 0 && last.trace.full_path == 0;
  return evidence;
}

bool Connection::has_autos_ceiling() const { return has_auto && !steered.sending() && last.trace.ceiling_moves >= 2; }

bool Connection::needs_longer_period() const {
  const double stalls = last.trace.stalls() - first.trace.stalls();
  return stalls > 0 && stalls < kStallsThatCount && last.sample.time - first.sample.time < 1500ms;
}

bool Connection::is_with_owner() const { return owner && holds(owner->pid, descriptor); }

}  // namespace nagle
