// The words that keys take as values. The parser reads them, and shell completion offers them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "policy/settings.hpp"

namespace nagle {

struct Named {
  std::string_view word;
  std::int64_t number;
};

inline constexpr auto kToggles = std::to_array<Named>({{"on", 1}, {"off", 0}});
inline constexpr auto kBufferWords = std::to_array<Named>({{"auto", kAutotune}});
inline constexpr auto kRateWords = std::to_array<Named>({{"none", kUnlimited}});
inline constexpr auto kKeepaliveWords = std::to_array<Named>({{"off", 0}, {"on", Keepalive::kOwnIdle}});
inline constexpr auto kModes = std::to_array<Named>({{"off", 0}, {"cork", 1}, {"buffer", 2}});
inline constexpr auto kFamilies = std::to_array<Named>({{"ipv4", 0}, {"ipv6", 1}, {"any", kAnyFamily}});
/// What ssh's IPQoS also takes. They are read, but printed as bytes.
inline constexpr auto kOldMarkings =
    std::to_array<Named>({{"lowdelay", 0x10}, {"throughput", 0x08}, {"reliability", 0x04}});
inline constexpr auto kMarkings = std::to_array<Named>(
    {{"none", 0},    {"cs0", 0},     {"le", 0x04},   {"cs1", 0x20},  {"af11", 0x28}, {"af12", 0x30},
     {"af13", 0x38}, {"cs2", 0x40},  {"af21", 0x48}, {"af22", 0x50}, {"af23", 0x58}, {"cs3", 0x60},
     {"af31", 0x68}, {"af32", 0x70}, {"af33", 0x78}, {"cs4", 0x80},  {"af41", 0x88}, {"af42", 0x90},
     {"af43", 0x98}, {"cs5", 0xa0},  {"ef", 0xb8},   {"cs6", 0xc0},  {"cs7", 0xe0}});

constexpr std::span<const Named> words_of(Type type) {
  switch (type) {
    case Type::toggle: return kToggles;
    case Type::marking: return kMarkings;
    case Type::buffer: return kBufferWords;
    case Type::delay:
    case Type::rate: return kRateWords;
    case Type::keepalive: return kKeepaliveWords;
    case Type::mode: return kModes;
    case Type::family: return std::span(kFamilies).first<2>();
    case Type::families: return kFamilies;
    default: return {};
  }
}

inline constexpr auto kAlgorithms = std::to_array<std::string_view>(
    {"bbr", "cubic", "reno",     "bic",   "cdg",  "dctcp",    "highspeed", "htcp", "hybla", "illinois",
     "lp",  "nv",    "scalable", "vegas", "veno", "westwood", "yeah",      "bbr1", "bbr2",  "bbr3"});

}  // namespace nagle
