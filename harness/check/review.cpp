#include "check/review.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "policy/glob.hpp"
#include "support/format.hpp"

namespace nagle::check {
namespace {

std::string source_of(const Origin& origin) {
  const std::string place = origin.place.source.empty() ? "the default" : origin.place.print().c_str();
  return origin.profile != nullptr ? fmt::format("profile {}, from {}", origin.profile->name, place) : place;
}

template <class Item, class Print>
void add_condition(std::string& text, std::string_view name, std::span<const Item> list, Print print) {
  for (const Item& item : list) {
    text += &item == list.data() ? fmt::format("{}{}=", text.empty() ? "" : " ", name) : ",";
    text += print(item);
  }
}

std::string print_conditions(const Conditions& conditions) {
  constexpr int kMappedBits = 96;
  std::string text;
  add_condition(text, "program", conditions.programs, std::identity{});
  add_condition(text, "host", conditions.hosts, std::identity{});
  add_condition(text, "address", conditions.networks, [](const Network& network) {
    const auto& [address, prefix] = network;
    return fmt::format("{}/{}", address.print().view(), address.is_v4() ? prefix - kMappedBits : prefix);
  });
  add_condition(text, "port", conditions.ports, [](std::uint16_t port) { return std::to_string(port); });
  add_condition(text, "direction", conditions.directions,
                [](Direction way) { return way == Direction::in ? "in" : "out"; });
  return text;
}

std::string print_rule(const Rule& rule) {
  const std::string keys = rule.keys == Settings{} ? "" : print_settings(rule.keys).c_str();
  if (rule.profile == nullptr) return keys.empty() ? "nothing" : keys;
  return fmt::format("{}{}{}", rule.profile->name, keys.empty() ? "" : ",", keys);
}

std::optional<std::string> misplaced_program(const Conditions& conditions) {
  constexpr std::uint16_t kRsyncDaemon = 873;
  const auto helper = std::ranges::find_if(conditions.programs, connects_through_ssh);
  if (helper == conditions.programs.end() || std::ranges::count(conditions.ports, kRsyncDaemon) > 0)
    return std::nullopt;
  if (std::ranges::any_of(conditions.programs, [](std::string_view glob) { return glob_matches(glob, "ssh"); })) {
    return std::nullopt;
  }
  return fmt::format("program={0} does not match {0} over ssh, where ssh owns the connection; use program=ssh",
                     *helper);
}

/// Whether the section matches incoming connections by their peer, which a listener does not know yet.
bool selects_callers(const Conditions& conditions) {
  if (!conditions.directions.empty()) {
    const bool incoming = std::ranges::count(conditions.directions, Direction::in) > 0;
    return incoming && !(conditions.networks.empty() && conditions.hosts.empty());
  }
  // A caller has no name, only an address.
  const auto numeric = [](std::string_view glob) {
    return glob.find_first_not_of("0123456789.*?") == std::string_view::npos ||
           glob.find(':') != std::string_view::npos;
  };
  return conditions.hosts.empty() ? !conditions.networks.empty() : std::ranges::any_of(conditions.hosts, numeric);
}

}  // namespace

std::vector<const Rule*> sections_of(const Policy& policy) {
  std::vector<const Rule*> sections;
  for (const Rule* rule = policy.first_rule(); rule != nullptr; rule = rule->next) {
    if (!print_conditions(rule->conditions).empty()) sections.push_back(rule);
  }
  return sections;
}

Resolution resolve_alone(const Rule& rule) {
  Resolution resolution;
  if (rule.profile != nullptr) resolution.settings = rule.profile->settings;
  for (std::size_t key = 0; key < kKeyCount; ++key) {
    const bool own = rule.keys.values.at(key).state != Value::State::unset;
    if (own) resolution.settings.values.at(key) = rule.keys.values.at(key);
    resolution.origins.at(key) = {{rule.place.source, own ? rule.key_lines.at(key) : rule.profile_line}};
  }
  return resolution;
}

std::string describe_settings(const Resolution& resolution) {
  const Origin& profile = resolution.profile;
  Rows rows;
  if (resolution.settings.adaptive) rows.push_back({"", "auto", source_of(profile)});
  for (const Option& option : kOptions) {
    const Value& value = resolution.settings[option.key];
    if (value.state == Value::State::unset) continue;
    rows.push_back({"", fmt::format("{}={}", option.name, print_value(option, value).view()),
                    source_of(resolution.origins.at(index_of(option.key)))});
  }
  if (rows.empty()) return fmt::format("  nothing is changed: {}\n", source_of(profile));

  const std::string table = format_table(rows, "lll");
  if (profile.profile == nullptr) {
    return table +
           "Only what is written applies. The default, bulk (nagle=on,tos=none), does not unless you name it.\n";
  }
  if (profile.place.source.empty()) {
    return table + "No policy applies, so it gets bulk. Any key or profile would replace that.\n";
  }
  return table + fmt::format("Other keys are left to {}.\n", resolution.settings.adaptive ? "auto" : "the program");
}

std::string describe_sections(const Policy& policy, const Subject* subject) {
  Rows rows{{"section", "matches", "sets", subject != nullptr ? "applies" : ""}};
  for (const Rule* rule : sections_of(policy)) {
    rows.push_back({rule->place.print().c_str(), print_conditions(rule->conditions), print_rule(*rule)});
    if (subject != nullptr) rows.back().emplace_back(rule->conditions.hold_for(Candidate(*subject)) ? "yes" : "no");
  }
  return rows.size() > 1 ? format_table(rows, "llll") : "";
}

bool connects_through_ssh(std::string_view program) {
  constexpr auto kPrograms =
      std::to_array<std::string_view>({"borg", "borgmatic", "rsync", "scp", "sftp", "sshfs", "git"});
  return std::ranges::any_of(kPrograms, [program](std::string_view name) { return same_word(name, program); });
}

std::vector<std::string> mistakes_in(const Rule& section) {
  std::vector<std::string> mistakes;
  if (const auto mistake = misplaced_program(section.conditions)) {
    mistakes.push_back(fmt::format("{}: {}", section.place.print().view(), *mistake));
  }
  const Resolution own = resolve_alone(section);
  for (const Option& option : kOptions) {
    if (option.timing != Timing::handshake || !own.settings[option.key].is_set()) continue;
    if (!selects_callers(section.conditions)) continue;
    mistakes.push_back(fmt::format(
        "{}: {} comes too late for incoming connections, since the {} is fixed at the handshake, before their peer is "
        "known; match the listener by program or port alone{}",
        own.origins.at(index_of(option.key)).place.print().view(), option.name,
        option.key == Key::mss ? "segment size" : "window scale",
        section.conditions.directions.empty() ? ", or add direction=out" : ""));
  }
  return mistakes;
}

}  // namespace nagle::check
