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

struct Obstacle {
  enum class Kind : std::uint8_t {
    bypasses,    ///< Go or static: its children still get the library
    other_libc,  ///< the same, but it would fail if given the library without its filter
    foreign,     ///< of another architecture: its loader would complain of the library
    privileged,  ///< out of reach from outside too, except for root
  };
  Kind kind;
  std::string fact;

  /// The fact, and what would reach the program.
  [[nodiscard]] std::string advice() const;
};

/// What keeps the program, or the interpreter of a script, out of the library's reach. `program` is a path or a name on
/// PATH. Nothing if it cannot be found or read.
std::optional<Obstacle> preload_obstacle(const std::string& program);

bool is_go_program(const std::string& path);

/// Whether the file starts as the running program does.
bool is_this_program(const std::string& path);

/// Says that no TCP connection was seen, with the likely reason.
std::string explain_no_connection(const std::vector<std::string>& command, bool supervised = false);

}  // namespace nagle
