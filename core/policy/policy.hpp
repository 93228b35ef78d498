// A policy is a list of rules, weakest first. Resolving it for one connection gives that connection's settings.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "policy/arena.hpp"
#include "policy/match.hpp"
#include "policy/profiles.hpp"
#include "policy/settings.hpp"

namespace nagle {

inline constexpr std::size_t kMostConfigBytes = 1024 * 1024;
inline constexpr std::size_t kMostSections = 10'000;

/// Where something was written: a file and its line, or a variable or flag (line 0).
struct Place {
  std::string_view source;
  std::uint32_t line = 0;

  [[nodiscard]] Text<319> print() const;
};

/// A policy string, a [match] section, or the lines of a file before its first section.
struct Rule {
  Place place;
  Rule* next = nullptr;  ///< beside the conditions: a look-up reads nothing else of most rules
  Conditions conditions;
  const Profile* profile = nullptr;
  std::uint32_t profile_line = 0;
  KeySet written;  ///< those of `keys` that are not unset
  Settings keys;
  std::array<std::uint32_t, kKeyCount> key_lines{};
};

struct Origin {
  Place place;                       ///< no source: the default
  const Profile* profile = nullptr;  ///< the profile that gave the key, if one did
};

struct Resolution {
  Settings settings;
  std::array<Origin, kKeyCount> origins{};
  Origin profile;  ///< the profile in force, if any
};

/// After an error the policy is incomplete, and only may_bind() means anything.
class Policy {
 public:
  /// Adds a layer such as "lossy,max_rate=20Mbit". Errors are placed at `source`.
  [[nodiscard]] std::optional<Message> add_string(std::string_view text, std::string_view source);
  /// Adds the text of a config file as a layer.
  [[nodiscard]] std::optional<Message> add_config(std::string_view text, std::string_view path);

  [[nodiscard]] Resolution resolve(const Subject& subject) const;
  /// Lays the rules, whatever their conditions, over what another policy has resolved to.
  void amend(Resolution& resolution) const;
  /// The keys that some rule writes. A profile's do not count.
  [[nodiscard]] KeySet written() const;
  /// Follow Rule::next for the rest.
  [[nodiscard]] const Rule* first_rule() const { return first_; }

  struct Binding {
    const Rule* rule;
    Key key;
  };
  /// A `source` or `interface` that could govern some outgoing connection of the subject's program.
  [[nodiscard]] std::optional<Binding> binding_for(const Subject& program) const;
  /// Whether there is one, or a layer with a mistake in it seems to have meant one.
  [[nodiscard]] bool may_bind(const Subject& program) const { return lost_binding_ || binding_for(program); }

 private:
  Rule* add_rule(Place place);
  std::optional<Message> read_string(std::string_view text, std::string_view source);
  std::optional<Message> read_config(std::string_view text, std::string_view path);
  std::optional<Message> add_config_line(std::string_view line, Place place);

  Arena arena_;
  Rule* first_ = nullptr;
  Rule* last_ = nullptr;
  std::size_t sections_ = 0;
  bool lost_binding_ = false;
};

}  // namespace nagle
