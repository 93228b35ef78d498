// Help with typing a command line. It sees the grammar as plain data, so that only main.cpp compiles CLI11.
#pragma once

#include <optional>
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

struct Grammar {
  Subcommand top;  ///< the flags of `nagle CMD`
  std::vector<Subcommand> commands;
};

/// If `words` are a call of the form `nagle CMD`, removes the command from them and returns it. Throws WrongCall for a
/// word that is neither a subcommand nor a program.
std::vector<std::string> take_command(const Grammar& grammar, std::vector<std::string>& words);

/// What a shell should offer next; the scripts in packaging/completions only pass it on.
/// `words` follow "nagle", and the last is the one being typed. The first line of the answer is one of:
///
///   words                               each further line is a whole word, a tab and its description
///   files, hosts, processes, programs   the shell knows those best
///   command N                           another command starts after the first N words
std::string complete(const Grammar& grammar, std::span<const std::string> words);

/// What to type instead of `words`, which follow "nagle" and were refused. Nothing if CLI11's message is as good.
std::optional<std::string> explain_mistake(const Grammar& grammar, std::span<const std::string> words);

}  // namespace nagle
