#include "policy/match.hpp"

#include "policy/values.hpp"

namespace nagle {
namespace {

/// No file or host has a longer name, and it bounds the time that a glob can take.
constexpr std::size_t kLongestValue = 255;

template <class T, class Test>
bool absent_or_any(std::span<const T> list, Test test) {
  return list.empty() || std::ranges::any_of(list, test);
}

bool any_matches(std::span<const std::string_view> globs, std::span<const LetterPairs> pairs,
                 const Candidate::Name& name) {
  if (name.text.empty()) return false;
  for (std::size_t at = 0; at < globs.size(); ++at) {
    if (name.pairs.includes(pairs[at]) && glob_matches(globs[at], name.text)) return true;
  }
  return false;
}

std::optional<Message> index_globs(std::span<const std::string_view> globs, Arena& arena,
                                   std::span<const LetterPairs>& pairs) {
  const std::span<LetterPairs> made = arena.make<LetterPairs>(globs.size());
  if (made.empty()) return Message::of("out of memory");
  std::ranges::transform(globs, made.begin(), LetterPairs::of_pattern);
  pairs = made;
  return std::nullopt;
}

/// "example.org." is "example.org".
std::string_view without_root(std::string_view host) {
  return host.size() > 1 && host.ends_with('.') ? first(host, host.size() - 1) : host;
}

/// OpenSSH hands each connection to sshd-session from 9.8, and at first to sshd-auth from 10.0.
std::string_view server_of(std::string_view program) {
  return program == "sshd-session" || program == "sshd-auth" ? "sshd" : "";
}

Parsed<std::string_view> parse_program(std::string_view text) {
  if (text.find('/') != std::string_view::npos) return {.error = "is a path; give the program's name alone"};
  return {text};
}

Parsed<std::string_view> parse_host(std::string_view text) {
  if (text.find('/') != std::string_view::npos) return {.error = "is not a name; match a network with address="};
  if (text.find('@') != std::string_view::npos) return {.error = "names a user; give the host's name alone"};
  if (text.find_first_of(kBlanks) != std::string_view::npos) return {.error = "has a space; list names with commas"};
  const std::size_t colon = text.rfind(':');
  const bool ends_in_port = colon != std::string_view::npos && parse_number(skip(text, colon + 1)) &&
                            (text.find(':') == colon || first(text, colon).ends_with(']'));
  if (ends_in_port) return {.error = "has a port; give that as port="};
  return {without_root(text)};
}

/// A peer without a name is matched as its address prints, so an address given as a host must be spelled that way.
std::optional<Message> respell_addresses(std::span<const std::string_view>& hosts, Arena& arena) {
  const std::span<std::string_view> respelled = arena.make<std::string_view>(hosts.size());
  if (respelled.empty()) return Message::of("out of memory");
  for (std::size_t at = 0; at < hosts.size(); ++at) {
    const std::optional<Address> address = Address::parse(hosts[at]);
    respelled[at] = address ? arena.copy(address->print()) : hosts[at];
    if (respelled[at].empty()) return Message::of("out of memory");
  }
  hosts = respelled;
  return std::nullopt;
}

Parsed<std::uint16_t> parse_port(std::string_view text) {
  const Parsed<std::int64_t> port = parse_number(text);
  if (!port || port.value < 1 || port.value > 65535) return {.error = "is not a number from 1 to 65535"};
  return {static_cast<std::uint16_t>(port.value)};
}

Parsed<Direction> parse_direction(std::string_view text) {
  if (same_word(text, "in")) return {Direction::in};
  if (same_word(text, "out")) return {Direction::out};
  return {.error = "is neither 'in' nor 'out'"};
}

template <class T>
std::optional<Message> parse_list(std::string_view name, std::string_view text, Parsed<T> (*parse)(std::string_view),
                                  Arena& arena, std::span<const T>& list) {
  if (!list.empty()) return Message::of(name, " is given twice; list its values with commas");
  text = unquote(text);
  const std::span<T> items = arena.make<T>(static_cast<std::size_t>(std::ranges::count(text, ',')) + 1);
  if (items.empty()) return Message::of("out of memory");
  for (T& item : items) {
    const std::string_view written = unquote(trim(take_until(text, ",")));
    if (written.empty()) return Message::of(name, " has an empty value");
    if (written.size() > kLongestValue) return Message::of(name, ": ", Quoted{written}, " is longer than 255 bytes");
    if (written.find_first_of("\"'=") != std::string_view::npos || written.starts_with('!')) {
      return Message::of(name, ": ", Quoted{written},
                         " has a stray quote, '=' or '!'; separate conditions with spaces and values with commas");
    }
    const Parsed<T> parsed = parse(written);
    if (!parsed) return Message::of(name, ": ", Quoted{written}, ' ', parsed.error);
    item = parsed.value;
  }
  list = items;
  return std::nullopt;
}

/// Removes one list from the front of `text`. Blanks end it, unless they are beside a comma.
std::string_view take_list(std::string_view& text) {
  std::string_view rest = text;
  std::size_t length = 0;
  for (bool more = true; more;) {
    const std::string_view word = first(rest, find_unquoted(rest, kBlanks));
    length = static_cast<std::size_t>(word.end() - text.begin());
    rest = trim(skip(rest, word.size()));
    more = !rest.empty() && (word.ends_with(',') || rest.starts_with(','));
  }
  const std::string_view list = first(text, length);
  text = rest;
  return list;
}

}  // namespace

Candidate::Candidate(const Subject& known)
    : subject(known),
      program(known.program),
      invoked_as(known.invoked_as),
      server(server_of(known.program)),
      host(without_root(known.host)) {}

bool Conditions::hold_for(const Candidate& candidate) const {
  const Subject& subject = candidate.subject;
  return absent_or_any(directions, [&](Direction direction) { return direction == subject.direction; }) &&
         absent_or_any(ports, [&](std::uint16_t port) { return port == subject.port; }) &&
         (hosts.empty() || any_matches(hosts, host_pairs, candidate.host)) &&
         (programs.empty() || any_matches(programs, program_pairs, candidate.program) ||
          any_matches(programs, program_pairs, candidate.invoked_as) ||
          any_matches(programs, program_pairs, candidate.server)) &&
         absent_or_any(networks, [&](const Network& net) { return subject.peer && net.contains(*subject.peer); });
}

std::optional<Message> parse_conditions(std::string_view text, Arena& arena, Conditions& conditions) {
  for (text = trim(text); !text.empty();) {
    const std::string_view name = first(text, text.find_first_of("= \t"));
    text = trim(skip(text, name.size()));
    if (text.starts_with('=')) text = trim(skip(text, 1));
    const std::string_view list = take_list(text);

    std::optional<Message> error;
    if (same_word(name, "program")) {
      error = parse_list("program", list, parse_program, arena, conditions.programs);
      if (!error) error = index_globs(conditions.programs, arena, conditions.program_pairs);
    } else if (same_word(name, "host")) {
      error = parse_list("host", list, parse_host, arena, conditions.hosts);
      if (!error) error = respell_addresses(conditions.hosts, arena);
      if (!error) error = index_globs(conditions.hosts, arena, conditions.host_pairs);
    } else if (same_word(name, "address")) {
      error = parse_list("address", list, Network::parse, arena, conditions.networks);
    } else if (same_word(name, "port")) {
      error = parse_list("port", list, parse_port, arena, conditions.ports);
    } else if (same_word(name, "direction")) {
      error = parse_list("direction", list, parse_direction, arena, conditions.directions);
    } else {
      Suggestion suggestion(name);
      for (const std::string_view known : kConditionNames) suggestion.consider(known);
      error = Message::of("unknown condition ", Quoted{name}, suggestion.hint());
      if (!suggestion.is_near()) {
        error->add("; use program, host, address, port or direction. Several values take commas, as in port=22,80");
      }
    }
    if (error) return error;
  }
  return std::nullopt;
}

Direction guess_direction(std::uint16_t local_port, std::uint16_t peer_port) {
  // How much a port looks like a client's. Linux gives connect() an even one from 32768 up, and bind() to port 0 an odd
  // one. Behind a NAT a client may have any but a reserved one.
  const auto likeness = [](std::uint16_t port) { return port < 1024 ? 0 : port < 32768 ? 1 : port % 2 == 1 ? 2 : 3; };
  return likeness(local_port) > likeness(peer_port) ? Direction::out : Direction::in;
}

}  // namespace nagle
