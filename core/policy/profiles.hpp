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
  Settings settings;
  std::string_view help;
};

constexpr Settings settings_of(std::initializer_list<std::pair<Key, Value>> values) {
  Settings settings;
  for (const auto& [key, value] : values) settings[key] = value;
  return settings;
}

inline constexpr auto kProfiles = std::to_array<Profile>({
    {"off", {}, "changes nothing: the library only observes"},
    {"bulk", settings_of({{Key::nagle, Value::of(1)}, {Key::tos, Value::of(0)}}),
     "for transfers that crawl on Wi-Fi or behind a router that demotes marked packets"},
    {"interactive",
     settings_of(
         {{Key::nagle, Value::of(0)}, {Key::quickack, Value::of(1)}, {Key::notsent_lowat, Value::of(16 * 1024)}}),
     "for requests and replies, and for typing beside a transfer"},
    {"lossy", settings_of({{Key::tos, Value::of(0)}, {Key::congestion, Value::named("bbr")}}),
     "for sending over a path that loses packets"},
    {"auto", {.adaptive = true}, "adapts to each connection's traffic and path"},
    {"background",
     {.values = settings_of({{Key::max_delay, Value::of(10'000)}}).values, .adaptive = true},
     "uses what the line has to spare, and gives way to other traffic"},
});

inline constexpr const Profile& kOff = kProfiles[0];
/// What a connection gets when no layer says anything about it.
inline constexpr Profile kDefaultProfile{
    "auto,tos=none", {.values = settings_of({{Key::tos, Value::of(0)}}).values, .adaptive = true}, "the default"};

}  // namespace nagle
