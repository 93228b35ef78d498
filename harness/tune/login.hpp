// The first login, and what to say if it fails.
#pragma once

#include <functional>

#include "tune/ssh.hpp"

namespace nagle::tune {

/// Logs in and sends a few full-size packets each way. If they vanish, it finds the largest that do not, and tells
/// `on_trial` each mss before it tries it. Throws Failure, with what would work, unless the host runs our commands
/// without asking anything.
Target probe(const std::string& ssh, const std::string& host, Clock::time_point deadline,
             const std::function<void(int)>& on_trial);

/// Why a login did not lead to kReady, and what to do. `exit` is empty if ssh was still waiting.
std::string explain_failed_login(const Target& target, std::string_view log, const std::optional<Exit>& exit);

}  // namespace nagle::tune
