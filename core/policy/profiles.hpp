// The named sets of keys.
#pragma once

#include <array>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "policy/settings.hpp"

namespace nagle {

struct Profile {
  std::string_view name;
  const Settings& settings;  ///< apart, so that the loader need not touch their pages to relocate the names
  std::string_view help;
};

constexpr Settings settings_of(std::initializer_list<std::pair<Key, Value>> values, bool adaptive = false) {
  Settings settings{.adaptive = adaptive};
  for (const auto& [key, value] : values) settings[key] = value;
  return settings;
}

namespace profiles {
inline constexpr Settings kNothing{};
inline constexpr Settings kBulk = settings_of({{Key::nagle, Value::of(1)}, {Key::tos, Value::of(0)}});
inline constexpr Settings kInteractive = settings_of(
    {{Key::nagle, Value::of(0)}, {Key::quickack, Value::of(1)}, {Key::notsent_lowat, Value::of(16 * 1024)}});
inline constexpr Settings kLossy = settings_of({{Key::tos, Value::of(0)}, {Key::congestion, Value::named("bbr")}});
inline constexpr Settings kAuto{.adaptive = true};
inline constexpr Settings kBackground = settings_of({{Key::max_delay, Value::of(10'000)}}, /*adaptive=*/true);
inline constexpr Settings kDefault = settings_of({{Key::tos, Value::of(0)}}, /*adaptive=*/true);
}  // namespace profiles

inline constexpr std::array<Profile, 6> kProfiles{{
    {"off", profiles::kNothing, "changes nothing: the library only observes"},
    {"bulk", profiles::kBulk, "for transfers that crawl on Wi-Fi or behind a router that demotes marked packets"},
    {"interactive", profiles::kInteractive, "for requests and replies, and for typing beside a transfer"},
    {"lossy", profiles::kLossy, "for sending over a path that loses packets"},
    {"auto", profiles::kAuto, "adapts to each connection's traffic and path"},
    {"background", profiles::kBackground, "uses what the line has to spare, and gives way to other traffic"},
}};

inline constexpr const Profile& kOff = kProfiles[0];
/// What a connection gets when no layer says anything about it.
inline constexpr Profile kDefaultProfile{"auto,tos=none", profiles::kDefault, "the default"};

}  // namespace nagle
