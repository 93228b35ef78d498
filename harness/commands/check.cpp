#include <netdb.h>

#include <algorithm>
#include <memory>

#include "check/review.hpp"
#include "commands/commands.hpp"
#include "launch/machine.hpp"
#include "launch/program.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

using namespace check;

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

class Warnings {
 public:
  void add(const std::string& text) {
    if (std::ranges::find(said_, text) != said_.end()) return;
    said_.push_back(text);
    warn(printable(text));
  }

  void add_at(const Place& place, std::string_view text) {
    add(place.source.empty() ? std::string(text) : fmt::format("{}: {}", place.print().view(), text));
  }

  void add_shortfalls(const Resolution& resolution) {
    for (const auto& [key, text] : shortfalls_here(resolution.settings)) {
      add_at(resolution.origins.at(index_of(key)).place, text);
    }
  }

 private:
  std::vector<std::string> said_;
};

void review_program(const std::string& program, Warnings& warnings) {
  if (!find_program(program)) {
    warnings.add(fmt::format("{} was not found, so it is not known whether it can be preloaded", program));
  }
  if (const auto obstacle = preload_obstacle(program)) warnings.add(*obstacle);
  if (connects_through_ssh(base_name(program))) {
    warnings.add(fmt::format("when {} works over ssh, ssh owns the connection; see --program ssh", base_name(program)));
  }
}

void review_section(const Rule& section, Warnings& warnings) {
  for (const std::string& mistake : mistakes_in(section)) warnings.add(mistake);
  for (const std::string_view program : section.conditions.programs) {
    if (const auto obstacle = preload_obstacle(std::string(program))) warnings.add_at(section.place, *obstacle);
  }
}

void review_coalescing(const Resolution& resolution, Warnings& warnings) {
  if (resolution.settings.coalesce() != Coalesce::off || resolution.settings.adaptive) return;
  for (const Key key : {Key::coalesce_size, Key::coalesce_delay}) {
    if (!resolution.settings[key].is_set()) continue;
    warnings.add_at(resolution.origins.at(index_of(key)).place,
                    fmt::format("{} does nothing without coalesce=cork or coalesce=buffer", option_of(key).name));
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
  if (!sections.empty()) fmt::print("\n{}", describe_sections(policy, specific ? &subject : nullptr));
  std::fflush(stdout);

  Warnings warnings;
  warnings.add_shortfalls(resolution);
  if (specific || sections.empty()) review_coalescing(resolution, warnings);
  if (!options.program.empty()) review_program(options.program, warnings);
  const auto needs_port = [](const Rule* rule) { return !rule->conditions.ports.empty(); };
  if (!options.to.empty() && subject.port == Subject{}.port && std::ranges::any_of(sections, needs_port)) {
    warnings.add("--to names no port, so no section with port= applies here");
  }
  for (const Rule* section : sections) {
    if (!specific) warnings.add_shortfalls(resolve_alone(*section));
    review_section(*section, warnings);
  }
  return 0;
}

}  // namespace nagle
