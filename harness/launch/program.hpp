// Why the library may not reach a program, or see none of its connections.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace nagle {

/// A warning if the program, or the interpreter of a script, is static, Go, setuid or otherwise out of the library's
/// reach. `program` is a path or a name on PATH. Nothing if it cannot be found or read.
std::optional<std::string> preload_obstacle(const std::string& program);

/// Says that no TCP connection was seen, with the likely reason.
std::string explain_no_connection(const std::vector<std::string>& command);

}  // namespace nagle
