// What a listener or a UDP socket has dropped, in words, and the cure.
#pragma once

#include "monitor/bound.hpp"
#include "remedy/remedy.hpp"
#include "support/json.hpp"

namespace nagle {

std::string explain_drops(const BoundSocket& socket);

/// For the running process or, with no pid, for the next run.
Advice advice_on_drops(const BoundSocket& socket, std::optional<pid_t> pid = std::nullopt);

/// The `drops` of the summary's JSON and of `status`'s.
Json json_of_drops(const std::vector<BoundSocket>& sockets, bool is_running);

}  // namespace nagle
