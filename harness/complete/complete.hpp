// What a shell should offer next on a `nagle` command line. The scripts in packaging/completions only relay it.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace nagle {

struct Parameter {
  std::string name;   ///< "--policy", "-p", or an operand's, such as "HOST"
  std::string value;  ///< as --help writes it, such as "POLICY"; empty for a switch
  std::string help;
};

struct Subcommand {
  std::string name;
  std::string help;
  std::vector<Parameter> parameters;
};

/// `words` follow "nagle", and the last is the one being typed. The first line of the answer is one of:
///
///   words                               each further line is a whole word, a tab and its description
///   files, hosts, processes, programs   the shell knows those best
///   command N                           another command starts after the first N words
std::string complete(std::span<const Subcommand> commands, std::span<const std::string> words);

}  // namespace nagle
