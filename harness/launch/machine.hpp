// What this kernel will grant to this user, found by trying it on a socket that is never connected.
#pragma once

#include <map>
#include <string>

#include "policy/settings.hpp"

namespace nagle {

/// A sentence, with its remedy, for each key that would be refused or clamped.
std::map<Key, std::string> shortfalls_here(const Settings& settings);

/// Whether Report::timeouts() means anything here.
bool kernel_counts_timeouts();

}  // namespace nagle
