// Judges a transfer by what other runs of it have shown, which counters alone cannot.
#include "diagnose/judge.hpp"
#include "diagnose/rules.hpp"

namespace nagle {
namespace {

Diagnosis proved(Cause cause, const Diagnosis& seen) {
  const bool far_end = cause == seen.cause ? seen.far_end
                                           : cause == Cause::receiver ||
                                                 (seen.receiving && cause != Cause::cpu && cause != Cause::buffer);
  return rules::sure_if(true, rules::concluded(seen, cause, far_end));
}

bool blames_an_end(Cause cause) {
  return cause == Cause::cpu || cause == Cause::program || cause == Cause::receiver || cause == Cause::sender ||
         cause == Cause::round_trips;
}

/// Such a transfer never lacks data. If it leaves the network idle, it waits for a CPU at one end or the other, or
/// for the repair of a loss.
Diagnosis limit_of_endless(const Diagnosis& seen, const Trials& trials) {
  const Evidence& evidence = *trials.endless;
  const bool busy = evidence.cpu_share >= 0.5 || trials.other_cipher_helped;
  if (evidence.sample.congestion.empty()) return proved(busy ? Cause::cpu : Cause::idle, seen);  // no TCP was seen
  if (ends_are_the_limit(seen, evidence))
    return proved(busy ? Cause::cpu : seen.receiving ? Cause::sender : Cause::receiver, seen);
  return blames_an_end(seen.cause) ? proved(Cause::loss, seen) : seen;
}

}  // namespace

bool ends_are_the_limit(const Diagnosis& seen, const Evidence& evidence) {
  if (blames_an_end(seen.cause)) return seen.loss < kHeavyLoss || seen.base_rtt < kSameMachine;
  return !evidence.sample.congestion.empty() && seen.base_rtt < kSameMachine && seen.cause != Cause::buffer;
}

Diagnosis judge(const Diagnosis& seen, const Trials& trials) {
  // bbr also wins where nothing is lost, by starting faster.
  if (trials.cured && (trials.cured != Cause::loss || seen.loss > 0)) return proved(*trials.cured, seen);
  const Diagnosis limit = trials.endless != nullptr ? limit_of_endless(seen, trials) : seen;
  if (trials.resembles_marked_upload && limit.cause != Cause::loss) return proved(Cause::marking, limit);
  if (trials.nothing_helped) return proved(limit.cause, limit);
  // A link that a change got more out of was not simply full.
  return limit.cause == Cause::link && trials.something_helped ? rules::sure_if(false, limit) : limit;
}

}  // namespace nagle
