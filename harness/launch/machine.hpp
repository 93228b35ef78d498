// What this kernel will grant to this user, found by trying it on a socket that is never connected.
#pragma once

#include <string>
#include <vector>

#include "policy/settings.hpp"

namespace nagle {

/// A sentence, with its remedy, for each setting that would be refused or clamped.
std::vector<std::string> shortfalls_here(const Settings& settings);

/// Whether Report::timeouts() means anything here.
bool kernel_counts_timeouts();

}  // namespace nagle
