// This process's policy. It is read when the first TCP socket appears, and never changes.
#pragma once

#include "policy/match.hpp"
#include "policy/settings.hpp"

namespace nagle::rules {

/// The settings of every connection if no rule asks about the peer, the port or the direction; else null.
const Settings* uniform();

/// Whether any rule says coalesce=buffer.
bool may_buffer();

/// The result lasts as long as the process. The program's name is filled in here.
const Settings& settings_for(Subject subject);

}  // namespace nagle::rules
