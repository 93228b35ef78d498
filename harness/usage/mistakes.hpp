// The common ways of calling `nagle` wrongly, in words that say what to type instead.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "usage/grammar.hpp"

namespace nagle {

/// `words` follow "nagle", and have been refused. Nothing if the parser's own message is as good.
std::optional<std::string> explain_mistake(std::span<const Subcommand> commands, std::span<const std::string> words);

}  // namespace nagle
