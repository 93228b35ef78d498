// Finds and reads the layers of a policy: the config files, then the environment.
#pragma once

#include <optional>
#include <string_view>

#include "policy/policy.hpp"

namespace nagle {

inline constexpr const char* kPolicyVariable = "NAGLE_POLICY";
inline constexpr const char* kConfigVariable = "NAGLE_CONFIG";
inline constexpr const char* kLogVariable = "NAGLE_LOG";
/// How `nagle run` hands `-p` to the library: one policy string to a line, weakest first.
inline constexpr const char* kOverrideVariable = "NAGLE_OVERRIDE";
/// How `nagle CMD` puts `auto` below the config files.
inline constexpr const char* kBaseVariable = "NAGLE_BASE";
/// How a quiet `nagle CMD` names the only keys that the library may warn of, each between two commas.
inline constexpr const char* kWarningsVariable = "NAGLE_WARNINGS";

using Path = Text<4095>;

/// An empty field is unset.
struct Sources {
  std::string_view config{};       ///< NAGLE_CONFIG
  std::string_view config_home{};  ///< XDG_CONFIG_HOME
  std::string_view home{};         ///< HOME
  std::string_view policy{};       ///< NAGLE_POLICY
  std::string_view overrides{};    ///< NAGLE_OVERRIDE
  std::string_view system_directory = "/etc";
  std::string_view base{};  ///< NAGLE_BASE
};

/// The user's own config file; empty if there is no home.
Path user_config_path(const Sources& sources);

[[nodiscard]] std::optional<Message> load_layers(const Sources& sources, Policy& policy);

}  // namespace nagle
