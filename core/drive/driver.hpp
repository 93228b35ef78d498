// Applies a policy and `auto`'s decisions to a socket, under either owner. What the kernel does not grant is not
// reported as a change, and never taken back.
#pragma once

#include "control/auto.hpp"
#include "drive/socket.hpp"

namespace nagle::drive {

/// Sets one key, if the policy gives it a value. Under `auto` that includes removing a bulk mark.
void enforce(DrivenSocket& socket, const Settings& policy, const Option& option);

inline bool leaves_rate_to_auto(const Settings& policy) {
  return policy.leaves_to_auto(Key::max_rate) && !policy.steers();
}

/// Hands a sample to the controller, and carries out what it decides on the keys that are left to `auto`. Returns
/// whether an option has changed.
bool adapt(DrivenSocket& socket, const Settings& policy, AutoController& controller, const Sample& sample,
           Verdicts& verdicts);
/// Takes back the ceiling, and the trials that are in progress.
void abandon_trials(DrivenSocket& socket, const Settings& policy, AutoController& controller);

}  // namespace nagle::drive
