// What to do about a limit, and at which end.
#pragma once

#include <vector>

#include "diagnose/diagnose.hpp"

namespace nagle {

struct Remedy {
  /// How a policy reaches a program that is running.
  enum class Means : std::uint8_t {
    command,  ///< it is no policy for this end: `action` is a whole command, or empty
    attach,
    follow,   ///< it has to be steered, by `attach --follow`
    restart,  ///< it must be there when the connection starts
  };

  std::string text;  ///< ends in a colon if there is an action
  Means means = Means::command;
  std::string action{};
};

/// The best first. There are none for thin evidence, or where nothing helps.
std::vector<Remedy> remedies_for(const Diagnosis& diagnosis);

/// The command that carries a remedy out for a running process or, with no pid, for the next run. It may be empty.
std::string command_for(const Remedy& remedy, std::optional<pid_t> pid);

/// All the remedies as sentences, for a command that has ended. Empty if there is none.
std::string advice_for_next_run(const Diagnosis& diagnosis);

}  // namespace nagle
