#include "drive/driver.hpp"

#include <cerrno>

#include "control/predicates.hpp"

namespace nagle::drive {
namespace {

/// Returns whether the kernel took the value.
bool set(DrivenSocket& socket, const Option& option, const Value& value, std::string_view evidence = {},
         bool warns = true) {
  const Outcome outcome = socket.set(option, value);
  if (outcome.error == 0) socket.changed(option, value, outcome.granted, evidence);
  if (warns && falls_short(option, value, outcome) && outcome.error != EBADF)
    socket.warn(option.key, [&] { return *explain_shortfall(option, value, outcome); });
  return outcome.error == 0;
}

/// Whether the program has set a pacing rate since the sample.
bool has_other_rate(DrivenSocket& socket, double ceiling) {
  const Value expected = Value::of(ceiling == kNoCeiling ? kUnlimited : static_cast<std::int64_t>(ceiling));
  return read_option(socket.fd(), option_of(Key::max_rate)) != expected;
}

/// Autotuning grows a receive buffer only after a round trip that brings more than any before. One that has been full
/// all along may never see that, so it is doubled before it is unlocked.
void make_room_for_autotuning(DrivenSocket& socket, const Option& option) {
  const Value doubled = Value::of(2 * socket.read(option).number);
  if (can_unlock_buffers() && grants_buffer(option, doubled)) socket.set(option, doubled);
}

bool carry_out(DrivenSocket& socket, const Settings& policy, const AutoController& controller,
               const Decision& decision) {
  const Option& option = option_of(decision.key);
  if (!policy.leaves_to_auto(option.key) || (option.key == Key::congestion && socket.has_own_congestion()))
    return false;
  if (option.key == Key::max_rate && has_other_rate(socket, controller.path().ceiling())) return false;
  // The kernel would clamp too large a size, perhaps to less than the buffer has now.
  if (option.type == Type::buffer && decision.is_optional && !grants_buffer(option, decision.value)) return false;
  // From outside, that a buffer is fixed is a guess. Taking such a trial back would lock one that never was.
  if (option.type == Type::buffer && socket.read(option) == decision.value) return false;
  if (option.key == Key::rcvbuf && decision.value.number == kAutotune) make_room_for_autotuning(socket, option);
  // A kernel that cannot unlock a buffer does not say whether it is locked either, so `auto` has nothing to report.
  return set(socket, option, decision.value, decision.evidence, !decision.is_optional && option.type != Type::buffer);
}

}  // namespace

void enforce(DrivenSocket& socket, const Settings& policy, const Option& option) {
  if (const Value& wanted = policy[option.key]; wanted.is_set()) {
    if (option.level != IPPROTO_IPV6 || socket.is_ipv6()) set(socket, option, wanted);
  } else if (option.key == Key::tos && policy.leaves_to_auto(Key::tos) &&
             marks_as_bulk(static_cast<int>(socket.read(option).number))) {
    set(socket, option, Value::of(0), "the program marks its packets as bulk");
  }
}

bool adapt(DrivenSocket& socket, const Settings& policy, AutoController& controller, const Sample& sample,
           Verdicts& verdicts) {
  bool has_changed = false;
  controller.advance(sample, leaves_rate_to_auto(policy) && socket.may_be_paced(), verdicts,
                     [&](const Decision& decision) {
                       const bool is_done = carry_out(socket, policy, controller, decision);
                       has_changed |= is_done && decision.key != Key::max_rate;  // which the counters show
                       return is_done;
                     });
  return has_changed;
}

void abandon_trials(DrivenSocket& socket, const Settings& policy, AutoController& controller) {
  controller.abandon([&](const Decision& decision) { return carry_out(socket, policy, controller, decision); });
}

}  // namespace nagle::drive
