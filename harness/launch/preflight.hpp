// What may keep a policy from taking effect: a kernel that refuses it, or a program that the library cannot reach.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/settings.hpp"

namespace nagle {

/// A sentence, with its remedy, for each key that the kernel refuses or clamps on a socket that is never connected.
/// With CAP_NET_ADMIN, trying a congestion control loads its module; that gets a warning.
std::map<Key, std::string> shortfalls_here(const Settings& settings);

/// A warning if the program, or the interpreter of a script, is static, Go, setuid or otherwise out of the library's
/// reach. `program` is a path or a name on PATH. Nothing if it cannot be found or read.
std::optional<std::string> preload_obstacle(const std::string& program);

/// Says that no TCP connection was seen, with the likely reason.
std::string explain_no_connection(const std::vector<std::string>& command);

}  // namespace nagle
