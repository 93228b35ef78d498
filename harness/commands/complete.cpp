// Shell completion.
#include <ifaddrs.h>

#include <algorithm>
#include <memory>

#include "commands/usage.hpp"
#include "lab/link.hpp"
#include "policy/c_names.hpp"
#include "policy/profiles.hpp"
#include "policy/words.hpp"

namespace nagle {
namespace {

/// Collects the words that go on from what was typed.
class Completions {
 public:
  explicit Completions(std::string_view typed) : rest_(typed) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] const std::string& answer() const { return answer_; }

  /// Takes the next `count` characters as they are, and goes on to complete what follows them.
  void keep_prefix(std::size_t count) {
    prefix_ += first(rest_, count);
    rest_ = skip(rest_, count);
  }

  void add(std::string_view word, std::string_view help = {}) {
    if (word.starts_with(rest_)) answer_.append(prefix_).append(word).append("\t").append(help).append("\n");
  }

 private:
  std::string prefix_;
  std::string_view rest_;
  std::string answer_ = "words\n";
};

template <class Rows>
auto find_row(const Rows& rows, std::string_view name) {
  const auto found = std::ranges::find_if(rows, [&](const auto& row) { return row.name == name; });
  return found == rows.end() ? nullptr : &*found;
}

const Option* option_named(std::string_view name) {
  const Alias* alias = find_row(kAliases, name);
  return alias != nullptr ? &option_of(alias->key) : find_row(kOptions, name);
}

/// This machine's addresses, or its devices.
void complete_binding(Type type, Completions& completions) {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_PACKET;
    const auto endpoint = Endpoint::from(entry->ifa_addr, family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr));
    if (type == Type::address && endpoint) completions.add(endpoint->address.print(), entry->ifa_name);
    if (type == Type::device && family == AF_PACKET) completions.add(entry->ifa_name);
  }
}

void complete_policy(Completions& completions) {
  const std::string_view key = first(completions.rest(), completions.rest().find('='));
  if (key == completions.rest()) {
    for (const Profile& profile : kProfiles) completions.add(profile.name, profile.help);
    // The C names are many, so they wait for a first letter.
    for (const Option& option : std::span(kOptions).first(key.empty() ? kOwnKeys.size() : kKeyCount))
      completions.add(std::string(option.name) + '=', option.help);
    for (const Alias& alias : std::span(kAliases).first(key.empty() ? 0 : kAliases.size()))
      completions.add(std::string(alias.name) + '=', "means " + std::string(option_of(alias.key).name));
    return;
  }
  completions.keep_prefix(key.size() + 1);
  if (key == "profile") {
    for (const Profile& profile : kProfiles) completions.add(profile.name, profile.help);
  } else if (const Option* option = option_named(key)) {
    const bool is_switch = option->type == Type::integer && option->most == 1;
    for (const Named& named : words_of(is_switch ? Type::toggle : option->type)) completions.add(named.word);
    if (option->type == Type::algorithm) {
      for (const std::string_view algorithm : kAlgorithms) completions.add(algorithm);
    }
    if (option->type == Type::address || option->type == Type::device) complete_binding(option->type, completions);
    completions.add("keep", "leave it to the program");
  }
}

/// The help's indented rows are "PRESET  KEYS" and "KEY=EXAMPLE  MEANING".
void complete_link(Completions& completions) {
  const std::string help = lab::describe_links();
  for (std::string_view lines = help; !lines.empty();) {
    std::string_view line = take_until(lines, "\n");
    if (!line.starts_with(' ')) continue;
    line = trim(line);
    const std::string_view word = take_until(line, " ");
    const std::size_t equals = word.find('=');
    completions.add(equals == std::string_view::npos ? word : first(word, equals + 1), trim(line));
  }
}

std::string complete_value(const Parameter& flag, Completions completions) {
  if (flag.value == "FILE") return "files\n";
  if (flag.value == "NAME") return "programs\n";
  completions.keep_prefix(completions.rest().rfind(',') + 1);
  if (flag.value == "POLICY") complete_policy(completions);
  if (flag.value == "LINK") complete_link(completions);
  return completions.answer();
}

/// The first `start` words name the subcommand.
std::string complete_in(const Subcommand& command, std::span<const std::string> words, std::size_t start) {
  const auto has = [&](std::string_view operand) { return find_row(command.parameters, operand) != nullptr; };
  const auto other_command = [](std::size_t after) { return "command " + std::to_string(after) + '\n'; };
  const std::size_t last = words.size() - 1;
  Completions completions(words[last]);
  for (std::size_t at = start; at < last; ++at) {
    if (has("CMD") && words[at] == "--") return other_command(at + 1);
    if (has("CMD") && !words[at].starts_with('-')) return other_command(at);
    const Parameter* flag = words[at].starts_with('-') ? find_row(command.parameters, words[at]) : nullptr;
    if (flag != nullptr && !flag->value.empty() && ++at == last) return complete_value(*flag, completions);
  }

  if (!words[last].starts_with('-')) {
    if (has("CMD")) return other_command(last);
    if (has("HOST")) return "hosts\n";
    if (has("PID")) return "processes\n";
  }
  const std::string_view name = first(words[last], words[last].find('='));
  if (const Parameter* flag = find_row(command.parameters, name); flag != nullptr && name != words[last]) {
    completions.keep_prefix(name.size() + 1);
    return complete_value(*flag, completions);
  }
  for (const Parameter& parameter : command.parameters) {
    if (parameter.name.starts_with('-')) completions.add(parameter.name, parameter.help);
  }
  return completions.answer();
}

}  // namespace

std::string complete(const Grammar& grammar, std::span<const std::string> words) {
  if (words.size() <= 1) {
    Completions completions(words.empty() ? std::string_view{} : words.back());
    for (const Subcommand& command : grammar.commands) completions.add(command.name, command.help);
    if (completions.answer() != Completions("").answer()) return completions.answer();
  } else if (const Subcommand* command = find_row(grammar.commands, words.front())) {
    return complete_in(*command, words, 1);
  }
  Subcommand top = grammar.top;
  top.parameters.push_back({"CMD", "...", ""});
  return complete_in(top, words, 0);
}

}  // namespace nagle
