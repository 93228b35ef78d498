// The C names of socket options that are no row of the option table: those that mean a key, and those that are refused.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "policy/settings.hpp"

namespace nagle {

/// An option that has a key of its own.
struct Alias {
  /// What a bare number means under the C name.
  enum class Unit : std::uint8_t { same, opposite, bytes_a_second, milliseconds, probing, idle, interval, count };

  std::string_view name;
  Key key;
  Unit unit = Unit::same;
};

inline constexpr auto kAliases = std::to_array<Alias>({
    {"TCP_NODELAY", Key::nagle, Alias::Unit::opposite},
    {"IP_TOS", Key::tos},
    {"IPV6_TCLASS", Key::tos},
    {"SO_SNDBUF", Key::sndbuf},
    {"SO_SNDBUFFORCE", Key::sndbuf},
    {"SO_RCVBUF", Key::rcvbuf},
    {"SO_RCVBUFFORCE", Key::rcvbuf},
    {"TCP_CONGESTION", Key::congestion},
    {"SO_MAX_PACING_RATE", Key::max_rate, Alias::Unit::bytes_a_second},
    {"TCP_NOTSENT_LOWAT", Key::notsent_lowat},
    {"TCP_MAXSEG", Key::mss},
    {"SO_KEEPALIVE", Key::keepalive, Alias::Unit::probing},
    {"TCP_KEEPIDLE", Key::keepalive, Alias::Unit::idle},
    {"TCP_KEEPINTVL", Key::keepalive, Alias::Unit::interval},
    {"TCP_KEEPCNT", Key::keepalive, Alias::Unit::count},
    {"TCP_USER_TIMEOUT", Key::user_timeout, Alias::Unit::milliseconds},
    {"TCP_QUICKACK", Key::quickack},
    {"SO_PRIORITY", Key::priority},
    {"SO_MARK", Key::mark},
    {"SO_BINDTODEVICE", Key::interface},
});

/// Gives `value` what the text means for the alias's key. The four keep-alive options each add to what it has.
[[nodiscard]] std::optional<Message> parse_alias(const Alias& alias, std::string_view text, Value& value);

/// Why no policy may force the option of this name; nothing if it is none of those.
std::optional<Message> explain_refused_option(std::string_view name);

/// Whether it starts with SO_, TCP_, IP_ or IPV6_.
bool looks_like_c_name(std::string_view name);

}  // namespace nagle
