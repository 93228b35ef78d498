// Tells a subcommand from a program, and explains the common ways of calling `nagle` wrongly.
#include <unistd.h>

#include <algorithm>

#include "commands/usage.hpp"
#include "support/environment.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "sys/text.hpp"

namespace nagle {
namespace {

bool is_flag(std::string_view word) { return word.size() > 1 && word.starts_with('-'); }

std::string unknown_command(std::span<const Subcommand> commands, const std::string& word) {
  Suggestion suggestion(word);
  for (const Subcommand& command : commands) suggestion.consider(command.name);
  const std::string names = join(map_each(commands, &Subcommand::name), ", ");
  suggestion.consider("--version");
  return Message::of("unknown command ", Quoted{word}).c_str() +
         (suggestion.is_near() ? std::string(suggestion.hint().view()) : "; use one of " + names + ", or a program");
}

std::string unknown_flag(const Subcommand& command, const std::string& flag) {
  Suggestion suggestion(flag);
  for (const Parameter& parameter : command.parameters) {
    if (parameter.name.starts_with("--")) suggestion.consider(parameter.name);
  }
  return Message::of("unknown flag ", Quoted{flag}, suggestion.is_near() ? suggestion.hint().view() : "; see --help")
      .c_str();
}

std::optional<std::string> mistake_in(const Subcommand& command, std::span<const std::string> words) {
  const bool has_policy = std::ranges::any_of(words, [](const std::string& word) {
    return word.starts_with("-p") || word.starts_with("--policy") || word == "--follow";
  });
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!is_flag(*word)) {
      if (command.name != "check") continue;
      return fmt::format("'{}' needs a flag before it: -p for a policy, --config for a file", *word);
    }
    const std::string flag = word->substr(0, word->starts_with("--") ? word->find('=') : 2);
    const auto known = std::ranges::find(command.parameters, flag, &Parameter::name);
    if (known == command.parameters.end())
      return flag == "--" ? std::nullopt : std::optional(unknown_flag(command, flag));
    const bool value_follows = !known->value.empty() && flag == *word;
    if (value_follows && ++word == words.end()) return fmt::format("{0} needs a value: {0} {1}", flag, known->value);
  }
  if (command.name == "attach" && !has_policy) return "attach needs a policy: nagle attach -p POLICY PID";
  return std::nullopt;
}

}  // namespace

std::vector<std::string> take_command(const Grammar& grammar, std::vector<std::string>& words) {
  auto start = words.begin();
  for (; start != words.end() && is_flag(*start) && *start != "--"; ++start) {
    if (*start == "-h" || *start == "--help" || *start == "--version") return {};
    // Short switches may stand before a short flag that takes a value, as in -vp.
    const std::size_t switches = std::min(start->find_first_not_of("qv", 1), start->size());
    const std::string flag = '-' + start->substr(switches);
    const auto known = std::ranges::find(grammar.top.parameters, flag, &Parameter::name);
    if (known != grammar.top.parameters.end() && !known->value.empty() && start + 1 != words.end()) ++start;
  }
  if (start == words.end()) return {};
  const bool dashes = *start == "--";
  if (!dashes && contains(map_each(grammar.commands, &Subcommand::name), *start)) {
    if (start == words.begin()) return {};
    throw WrongCall(fmt::format("the command comes before '{0}': nagle {1} {0} ...", words.front(), *start));
  }
  // A file that cannot be executed is meant as a program all the same.
  const bool is_file = start->find('/') != std::string::npos && access(start->c_str(), F_OK) == 0;
  if (!dashes && !is_file && !find_program(*start)) {
    throw WrongCall(
        mistake_in(grammar.top, {words.begin(), start}).value_or(unknown_command(grammar.commands, *start)));
  }
  std::vector<std::string> command(start + (dashes ? 1 : 0), words.end());
  words.erase(start, words.end());
  return command;
}

std::optional<std::string> explain_mistake(const Grammar& grammar, std::span<const std::string> words) {
  if (words.empty()) return std::nullopt;
  const auto command = std::ranges::find(grammar.commands, words.front(), &Subcommand::name);
  return command == grammar.commands.end() ? mistake_in(grammar.top, words) : mistake_in(*command, words.subspan(1));
}

}  // namespace nagle
