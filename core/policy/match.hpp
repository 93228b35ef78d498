// The conditions of a [match] section, and the connection that they are held against.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "policy/address.hpp"
#include "policy/arena.hpp"
#include "policy/glob.hpp"
#include "sys/text.hpp"

namespace nagle {

enum class Direction : std::uint8_t { out, in };

/// What is known of a connection. A condition on something unknown does not hold.
struct Subject {
  std::string_view program{};     ///< the name of the file that was executed
  std::string_view invoked_as{};  ///< argv[0]'s last part, which for a script is its interpreter
  std::string_view host{};        ///< the name that resolved to the peer, else the peer's address as text
  std::optional<Address> peer{};
  std::optional<std::uint16_t> port{};  ///< the service's: the peer's when out, the local one when in
  Direction direction = Direction::out;
};

/// A subject, made ready to be held against many sections.
struct Candidate {
  struct Name {
    explicit Name(std::string_view name) : text(name), pairs(LetterPairs::of_text(name)) {}
    std::string_view text;
    LetterPairs pairs;
  };

  Candidate(const Subject& known);  // implicit, for a single section

  const Subject& subject;
  Name program;
  Name invoked_as;
  Name server;  ///< the server that the program is a part of, if it goes by another name
  Name host;
};

/// An empty list is a condition that was not given.
struct Conditions {
  std::span<const std::string_view> programs;
  std::span<const std::string_view> hosts;
  std::span<const Network> networks;
  std::span<const std::uint16_t> ports;
  std::span<const Direction> directions;
  std::span<const LetterPairs> program_pairs;  ///< of each of `programs`
  std::span<const LetterPairs> host_pairs;     ///< of each of `hosts`

  [[nodiscard]] bool hold_for(const Candidate& candidate) const;
};

inline constexpr auto kConditionNames =
    std::to_array<std::string_view>({"program", "host", "address", "port", "direction"});

/// Parses what follows the word `match`. The result points into `text` and `arena`.
[[nodiscard]] std::optional<Message> parse_conditions(std::string_view text, Arena& arena, Conditions& conditions);

/// Which end opened a connection whose start was not seen. The kernel does not say, so this goes by the ports.
Direction guess_direction(std::uint16_t local_port, std::uint16_t peer_port);

}  // namespace nagle
