// The text of `nagle run --stats`.
#pragma once

#include <string>
#include <vector>

#include "tcp/report.hpp"

namespace nagle {

/// For each connection its counters, then each option that the program or the policy set.
std::string describe_connections(const std::vector<Report>& reports);

}  // namespace nagle
