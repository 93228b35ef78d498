// What a listener or a UDP socket has dropped, in words, and the cure.
#pragma once

#include "monitor/bound.hpp"
#include "remedy/remedy.hpp"

namespace nagle {

std::string explain_drops(const BoundSocket& socket);

/// For the running process or, with no pid, for the next run.
Advice advice_on_drops(const BoundSocket& socket, std::optional<pid_t> pid = std::nullopt);

}  // namespace nagle
