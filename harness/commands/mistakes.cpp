// The common ways of calling `nagle` wrongly.
#include <algorithm>

#include "commands/usage.hpp"
#include "support/format.hpp"
#include "sys/text.hpp"

namespace nagle {
namespace {

bool is_flag(std::string_view word) { return word.size() > 1 && word.starts_with('-'); }

std::string unknown_command(std::span<const Subcommand> commands, const std::string& word) {
  if (word == "ssh" || word == "rsync" || word == "borg") {
    return fmt::format("unknown command '{0}'; did you mean 'nagle-{0}'?", word);
  }
  Suggestion suggestion(word);
  for (const Subcommand& command : commands) suggestion.consider(command.name);
  const std::string names = join(map_each(commands, &Subcommand::name), ", ");
  if (is_flag(word)) return fmt::format("the command comes before '{}': one of {}", word, names);
  suggestion.consider("--version");
  return Message::of("unknown command ", Quoted{word}).c_str() +
         (suggestion.distance() <= 2 ? std::string(suggestion.hint().view()) : "; use one of " + names);
}

std::string unknown_flag(const Subcommand& command, const std::string& flag) {
  Suggestion suggestion(flag);
  for (const Parameter& parameter : command.parameters) {
    if (parameter.name.starts_with("--")) suggestion.consider(parameter.name);
  }
  return Message::of("unknown flag ", Quoted{flag},
                     suggestion.distance() <= 3 ? suggestion.hint().view() : "; see --help")
      .c_str();
}

std::optional<std::string> mistake_in(const Subcommand& command, std::span<const std::string> words) {
  const bool has_policy = std::ranges::any_of(
      words, [](const std::string& word) { return word.starts_with("-p") || word.starts_with("--policy"); });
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

std::optional<std::string> explain_mistake(std::span<const Subcommand> commands, std::span<const std::string> words) {
  if (words.empty()) return std::nullopt;
  const auto command = std::ranges::find(commands, words.front(), &Subcommand::name);
  return command == commands.end() ? unknown_command(commands, words.front()) : mistake_in(*command, words.subspan(1));
}

}  // namespace nagle
