// nagle check: what a valid policy sets, and where it will not do what it seems to.
#include <netdb.h>

#include <algorithm>
#include <memory>

#include "commands/commands.hpp"
#include "launch/binding.hpp"
#include "launch/congestion.hpp"
#include "launch/preflight.hpp"
#include "policy/glob.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

std::string source_of(const Origin& origin) {
  if (origin.place.source.empty()) return "the default";
  const std::string place = origin.place.print().c_str();
  return origin.profile != nullptr ? fmt::format("profile {}, from {}", origin.profile->name, place) : place;
}

std::string print_conditions(const Conditions& conditions) {
  constexpr int kMappedBits = 96;
  std::vector<std::string> parts;
  const auto add = [&parts](std::string_view name, const auto& list, auto print) {
    if (!list.empty()) parts.push_back(fmt::format("{}={}", name, join(map_each(list, print), ",")));
  };
  add("program", conditions.programs, std::identity{});
  add("host", conditions.hosts, std::identity{});
  add("address", conditions.networks, [](const Network& network) {
    const auto& [address, prefix] = network;
    return fmt::format("{}/{}", address.print().view(), address.is_v4() ? prefix - kMappedBits : prefix);
  });
  add("port", conditions.ports, std::identity{});
  add("direction", conditions.directions, [](Direction way) { return way == Direction::in ? "in" : "out"; });
  return join(parts, " ");
}

std::string print_rule(const Rule& rule) {
  const std::string keys = rule.keys == Settings{} ? "" : print_settings(rule.keys).c_str();
  if (rule.profile == nullptr) return keys.empty() ? "nothing" : keys;
  return fmt::format("{}{}{}", rule.profile->name, keys.empty() ? "" : ",", keys);
}

/// Whether a program leaves its connections to an ssh that it starts.
bool connects_through_ssh(std::string_view program) {
  constexpr auto kPrograms =
      std::to_array<std::string_view>({"borg", "borgmatic", "rsync", "scp", "sftp", "sshfs", "git"});
  return std::ranges::any_of(kPrograms, [program](std::string_view name) { return same_word(name, program); });
}

/// Whether the section matches incoming connections by their peer, which a listener does not know yet.
bool selects_callers(const Conditions& conditions) {
  if (!conditions.directions.empty()) {
    const bool incoming = contains(conditions.directions, Direction::in);
    return incoming && !(conditions.networks.empty() && conditions.hosts.empty());
  }
  // A caller has no name, only an address.
  const auto numeric = [](std::string_view glob) {
    return glob.find_first_not_of("0123456789.*?") == std::string_view::npos ||
           glob.find(':') != std::string_view::npos;
  };
  return conditions.hosts.empty() ? !conditions.networks.empty() : std::ranges::any_of(conditions.hosts, numeric);
}

/// The rules that have conditions.
std::vector<const Rule*> sections_of(const Policy& policy) {
  std::vector<const Rule*> sections;
  for (const Rule* rule = policy.first_rule(); rule != nullptr; rule = rule->next) {
    if (!print_conditions(rule->conditions).empty()) sections.push_back(rule);
  }
  return sections;
}

/// What a rule says by itself: its profile, then its keys.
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

/// Each setting in force with its source, and whether that is the default.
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
    return table + fmt::format("Only what is written applies, in place of the default ({}).\n", kDefaultProfile.name);
  }
  if (profile.place.source.empty()) {
    return table + "No policy applies, so it gets the default. Any key or profile would replace that.\n";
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

/// Fills in the host and the port from "HOST:PORT", "[IPV6]:PORT" or a host alone.
void read_destination(std::string_view to, Subject& subject) {
  subject.host = to;
  if (const std::size_t colon = to.rfind(':'); colon != std::string_view::npos && !Address::parse(to)) {
    const Parsed<std::int64_t> port = parse_number(to.substr(colon + 1));
    if (!port || port.value < 1 || port.value > UINT16_MAX) {
      throw WrongCall(fmt::format("--to: '{}' is not HOST:PORT with a port from 1 to 65535", to));
    }
    subject.host = to.substr(0, colon);
    subject.port = static_cast<std::uint16_t>(port.value);
  }
  subject.peer = Address::parse(subject.host);
  if (!subject.peer && (subject.host.empty() || subject.host.find_first_of("@/:[] ") != std::string_view::npos)) {
    throw WrongCall(fmt::format("--to: '{}' is not HOST:PORT, such as example.org:22 or [::1]:22", to));
  }
}

/// The address that a program would try first.
std::optional<Address> look_up(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    warn(fmt::format("cannot resolve {} ({}), so no address= matches it here", printable(host), gai_strerror(error)));
    return std::nullopt;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const std::optional<Endpoint> endpoint = Endpoint::from(found->ai_addr, found->ai_addrlen);
  return endpoint ? std::optional(endpoint->address) : std::nullopt;
}

std::string heading_for(const CheckOptions& options, const Subject& subject, bool has_sections) {
  if (options.program.empty() && options.to.empty()) {
    return has_sections ? "Unless a section below says otherwise, an outgoing connection gets:"
                        : "Every connection gets:";
  }
  std::string heading = "A connection";
  if (!options.program.empty()) heading += fmt::format(" from {}", subject.program);
  if (!options.to.empty()) heading += " to " + options.to;
  if (subject.peer && !Address::parse(subject.host)) heading += fmt::format(" ({})", subject.peer->print().view());
  return heading + " gets:";
}

using Warnings = std::vector<std::string>;

std::string at(const Place& place, std::string_view text) {
  return place.source.empty() ? std::string(text) : fmt::format("{}: {}", place.print().view(), text);
}

std::string at(const Resolution& resolution, Key key, std::string_view text) {
  return at(resolution.origins.at(index_of(key)).place, text);
}

void review_with_kernel(const Resolution& resolution, Warnings& warnings) {
  Settings tried = resolution.settings;
  if (Value& congestion = tried.values.at(index_of(Key::congestion)); congestion.is_set()) {
    const CongestionModule module = CongestionModule::read(congestion.name.data());
    if (const auto warning = module.warning()) {
      const char* verdict = module.loaded() ? "will not last" : "is refused to ordinary users";
      add_once(warnings,
               at(resolution, Key::congestion, fmt::format("congestion={} {}: {}", module.name, verdict, *warning)));
    }
    if (!module.loaded()) congestion = {};  // root's trial would load it, and hide the problem until the next boot
  }
  for (const auto& [key, text] : shortfalls_here(tried)) add_once(warnings, at(resolution, key, text));
}

/// Not a warning, since the policy names no congestion control and most connections never need another.
std::string describe_bbr_for_auto(const Settings& settings) {
  if (!settings.adaptive || settings[Key::congestion].state != Value::State::unset) return "";
  const auto warning = CongestionModule::read("bbr").warning();
  return warning ? fmt::format("auto needs bbr on a path that loses packets: {}\n", *warning) : "";
}

void review_program(const std::string& program, Warnings& warnings) {
  if (!find_program(program)) {
    add_once(warnings, fmt::format("{} was not found, so it is not known whether it can be preloaded", program));
  }
  if (const auto obstacle = preload_obstacle(program)) add_once(warnings, obstacle->advice());
  if (connects_through_ssh(base_name(program))) {
    add_once(warnings,
             fmt::format("when {} works over ssh, ssh owns the connection; see --program ssh", base_name(program)));
  }
}

void review_programs_in(const Rule& section, Warnings& warnings) {
  constexpr std::uint16_t kRsyncDaemon = 873;
  const auto& programs = section.conditions.programs;
  const auto helper = std::ranges::find_if(programs, connects_through_ssh);
  if (helper != programs.end() && !contains(section.conditions.ports, kRsyncDaemon) &&
      std::ranges::none_of(programs, [](std::string_view glob) { return glob_matches(glob, "ssh"); })) {
    constexpr auto kText = "program={0} does not match {0} over ssh, where ssh owns the connection; use program=ssh";
    add_once(warnings, at(section.place, fmt::format(kText, *helper)));
  }
  for (const std::string_view program : programs) {
    if (const auto obstacle = preload_obstacle(std::string(program)))
      add_once(warnings, at(section.place, obstacle->advice()));
  }
}

void review_handshake_keys(const Rule& section, Warnings& warnings) {
  const Resolution own = resolve_alone(section);
  for (const Key key : {Key::rcvbuf, Key::mss}) {
    if (!own.settings[key].is_set() || !selects_callers(section.conditions)) continue;
    const std::string text = fmt::format(
        "{} comes too late for incoming connections, since the {} is fixed at the handshake, before their peer is "
        "known; match the listener by program or port alone{}",
        option_of(key).name, key == Key::mss ? "segment size" : "window scale",
        section.conditions.directions.empty() ? ", or add direction=out" : "");
    add_once(warnings, at(own, key, text));
  }
}

void review_connecting(const Resolution& resolution, Warnings& warnings) {
  constexpr std::int64_t kFirstRetransmission = 1'000'000;
  const Settings& settings = resolution.settings;
  if (settings.limits(Key::connect_timeout) && settings[Key::connect_timeout].number < kFirstRetransmission) {
    add_once(warnings, at(resolution, Key::connect_timeout,
                          "a connect_timeout below 1s counts as 1s for a program that connects without blocking"));
  }
  const Value& source = settings[Key::source];
  if (source.is_set() && settings[Key::prefer].is_set() && !settings.only_family() &&
      source.address().is_v4() != (settings.preferred_family() == Family::ipv4)) {
    add_once(warnings, at(resolution, Key::prefer, "prefer puts first the family that cannot be reached from source"));
  }
  if (source.is_set() && settings.only_family() && source.address().is_v4() != (settings.only_family() == Family::ipv4))
    add_once(warnings, at(resolution, Key::family, "family leaves only the one that cannot be reached from source"));
}

void review_connecting_keys(const Rule& section, Warnings& warnings) {
  const Resolution own = resolve_alone(section);
  const Conditions& conditions = section.conditions;
  const bool only_incoming = !conditions.directions.empty() && !contains(conditions.directions, Direction::out);
  for (const Key key : {Key::connect_timeout, Key::prefer, Key::family, Key::source, Key::interface}) {
    if (!own.settings[key].is_set() || !only_incoming) continue;
    add_once(warnings, at(own, key, fmt::format("{} does nothing with direction=in", option_of(key).name)));
  }
  for (const Key key : {Key::prefer, Key::family}) {
    if (!own.settings[key].is_set() || conditions.ports.empty()) continue;
    add_once(warnings,
             at(own, key,
                fmt::format("with port=, {} misses programs that resolve a name without its port, as wget does",
                            option_of(key).name)));
  }
}

/// These act before a peer is known, or on a socket that has none.
void review_early_keys(const Rule& section, Warnings& warnings) {
  const Resolution own = resolve_alone(section);
  const Conditions& conditions = section.conditions;
  const bool asks_for_peer = !conditions.hosts.empty() || !conditions.networks.empty();
  const bool only_outgoing = !conditions.directions.empty() && !contains(conditions.directions, Direction::in);
  for (const Option& option : kOptions) {
    if (!own.settings[option.key].is_set()) continue;
    const auto add = [&](std::string_view text) {
      add_once(warnings, at(own, option.key, fmt::format("{} {}", option.name, text)));
    };
    if (option.timing == Timing::listener && (asks_for_peer || only_outgoing))
      add("does nothing here: it is for a listener, which matches only by program, port and direction=in");
    if (option.timing == Timing::before_bind && asks_for_peer)
      add("misses a program's own bind, which comes before the peer is known; match by program or port alone");
    if (option.timing == Timing::udp && asks_for_peer)
      add("reaches only connected UDP sockets here, since no other has a peer");
    if (option.key == Key::family && !conditions.networks.empty())
      add("does nothing with address=, since it acts before the address is known; use host=");
  }
}

void review_coalescing(const Resolution& resolution, Warnings& warnings) {
  if (resolution.settings.coalesce() != Coalesce::off || resolution.settings.adaptive) return;
  for (const Key key : {Key::coalesce_size, Key::coalesce_delay}) {
    if (!resolution.settings[key].is_set()) continue;
    add_once(warnings,
             at(resolution, key,
                fmt::format("{} does nothing without coalesce=cork or coalesce=buffer", option_of(key).name)));
  }
}

}  // namespace

int check_command(const CheckOptions& options) {
  Policy policy;
  load_policy(options.policy, policy);
  const std::vector<const Rule*> sections = sections_of(policy);

  Subject subject{.program = base_name(options.program)};
  if (!options.to.empty()) read_destination(options.to, subject);
  const Word address = subject.peer ? subject.peer->print() : Word{};
  const auto needs_address = [](const Rule* rule) { return !rule->conditions.networks.empty(); };
  if (subject.peer) {
    subject.host = address;  // as the library spells it
  } else if (!subject.host.empty() && std::ranges::any_of(sections, needs_address)) {
    subject.peer = look_up(std::string(subject.host));
  }
  const bool specific = !options.program.empty() || !options.to.empty();
  const Resolution resolution = policy.resolve(subject);

  fmt::print("{}\n{}", printable(heading_for(options, subject, !sections.empty())), describe_settings(resolution));
  fmt::print("{}", describe_bbr_for_auto(resolution.settings));
  if (!sections.empty()) fmt::print("\n{}", describe_sections(policy, specific ? &subject : nullptr));

  Warnings warnings;
  review_with_kernel(resolution, warnings);
  if (specific || sections.empty()) review_coalescing(resolution, warnings);
  review_connecting(resolution, warnings);
  if (!options.program.empty()) review_program(options.program, warnings);
  if (const std::string binding = options.program.empty() ? "" : binding_for(policy, options.program);
      !binding.empty() && preload_obstacle(options.program)) {
    add_once(warnings, fmt::format("{} needs the library, so nagle will refuse to start {}", binding, options.program));
  }
  const auto needs_port = [](const Rule* rule) { return !rule->conditions.ports.empty(); };
  if (!options.to.empty() && subject.port == Subject{}.port && std::ranges::any_of(sections, needs_port)) {
    add_once(warnings, "--to names no port, so no section with port= applies here");
  }
  for (const Rule* section : sections) {
    if (!specific) review_with_kernel(resolve_alone(*section), warnings);
    review_programs_in(*section, warnings);
    review_handshake_keys(*section, warnings);
    review_connecting_keys(*section, warnings);
    review_early_keys(*section, warnings);
    if (!specific) review_connecting(resolve_alone(*section), warnings);
  }
  for (const std::string& warning : warnings) warn(printable(warning));
  return 0;
}

}  // namespace nagle
