#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace nagle {

/// Changes to the environment that a child inherits. No value removes the variable.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

/// Empty if unset.
std::string_view variable(const char* name);

/// The file that running `program` would execute: itself if it has a slash, else the first on PATH.
std::optional<std::string> find_program(const std::string& program);

}  // namespace nagle
