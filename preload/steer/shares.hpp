// What the supervisor, if there is one, gives a connection of the totals that cover it.
#pragma once

#include "steer/steering.hpp"

namespace nagle::steer {

/// `policy` is one of rules::settings_for. It may warn, so call it on the spare stack or in the thread, with no lock
/// held.
Shares shares_under(const Settings& policy);

}  // namespace nagle::steer
