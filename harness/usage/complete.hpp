// What a shell should offer next on a `nagle` command line. The scripts in packaging/completions only relay it.
#pragma once

#include <span>
#include <string>

#include "usage/grammar.hpp"

namespace nagle {

/// `words` follow "nagle", and the last is the one being typed. The first line of the answer is one of:
///
///   words                               each further line is a whole word, a tab and its description
///   files, hosts, processes, programs   the shell knows those best
///   command N                           another command starts after the first N words
std::string complete(std::span<const Subcommand> commands, std::span<const std::string> words);

}  // namespace nagle
