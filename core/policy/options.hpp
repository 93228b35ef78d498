// The table of policy keys. The parser, the log, `check`, `attach` and the help text all read it.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "sys/tcp.hpp"

namespace nagle {

/// In the order of application: IP_TOS overwrites SO_PRIORITY, so `priority` comes after `tos`.
enum class Key : std::uint8_t {
  nagle,
  tos,
  sndbuf,
  rcvbuf,
  congestion,
  max_rate,
  upload,
  download,
  max_delay,
  notsent_lowat,
  mss,
  keepalive,
  user_timeout,
  quickack,
  priority,
  mark,
  coalesce,
  coalesce_size,
  coalesce_delay,
  connect_timeout,
  prefer,
  source,
  interface,
};

/// How a value is written, and what Value::number then holds.
enum class Type : std::uint8_t {
  toggle,     ///< 0 or 1
  marking,    ///< the TOS byte
  buffer,     ///< bytes, or kAutotune
  size,       ///< bytes
  rate,       ///< bytes per second, or kUnlimited
  duration,   ///< microseconds
  delay,      ///< microseconds, or kUnlimited
  number,     ///< itself
  algorithm,  ///< nothing: see Value::name
  keepalive,  ///< Keepalive::pack(), 0 for off
  mode,       ///< a Coalesce
  family,     ///< a Family
  address,    ///< nothing: see Value::address()
  device,     ///< nothing: see Value::name
};

enum class Timing : std::uint8_t {
  any_time,
  handshake,      ///< takes full effect only if set before connect or listen
  after_connect,  ///< connect would replace it
  every_read,     ///< the kernel clears it, so the library sets it again
  library,        ///< no socket option: the library's own behaviour
};

struct Option {
  Key key;
  std::string_view name;
  Type type;
  int level;
  int number;
  Timing timing;
  std::int64_t least;
  std::int64_t most;
  std::string_view values;
  std::string_view help;
};

// clang-format off
inline constexpr auto kOptions = std::to_array<Option>({
    {Key::nagle, "nagle", Type::toggle, IPPROTO_TCP, TCP_NODELAY, Timing::any_time, 0, 1,
     "on, off", "Nagle's algorithm; on is TCP_NODELAY = 0"},
    {Key::tos, "tos", Type::marking, IPPROTO_IP, IP_TOS, Timing::any_time, 0, 255,
     "none, a byte (0x10), a DSCP name (cs1, af21, ef)", "packet marking: IP_TOS and IPV6_TCLASS"},
    {Key::sndbuf, "sndbuf", Type::buffer, SOL_SOCKET, SO_SNDBUF, Timing::any_time, 1, 1 << 30,
     "a size, auto", "send buffer; auto keeps the kernel's autotuning on"},
    {Key::rcvbuf, "rcvbuf", Type::buffer, SOL_SOCKET, SO_RCVBUF, Timing::handshake, 1, 1 << 30,
     "a size, auto", "receive buffer; auto keeps the kernel's autotuning on"},
    {Key::congestion, "congestion", Type::algorithm, IPPROTO_TCP, TCP_CONGESTION, Timing::after_connect, 0, 0,
     "bbr, cubic, ...", "congestion control, for what this end sends"},
    {Key::max_rate, "max_rate", Type::rate, SOL_SOCKET, SO_MAX_PACING_RATE, Timing::any_time, 125, 125'000'000'000,
     "a rate, none", "ceiling on what each connection sends: SO_MAX_PACING_RATE"},
    {Key::upload, "upload", Type::rate, 0, 0, Timing::library, 1000, 125'000'000'000,
     "a rate, none", "ceiling on what the whole command sends"},
    {Key::download, "download", Type::rate, 0, 0, Timing::library, 1000, 125'000'000'000,
     "a rate, none", "ceiling on what the whole command receives"},
    {Key::max_delay, "max_delay", Type::delay, 0, 0, Timing::library, 1000, 10'000'000,
     "a duration, none", "the most queueing delay that the command may add, sending or receiving"},
    {Key::notsent_lowat, "notsent_lowat", Type::size, IPPROTO_TCP, TCP_NOTSENT_LOWAT, Timing::any_time, 0, 1 << 30,
     "a size; 0 is the system's default", "most unsent bytes that queue in the kernel: TCP_NOTSENT_LOWAT"},
    {Key::mss, "mss", Type::size, IPPROTO_TCP, TCP_MAXSEG, Timing::handshake, 88, 32767,
     "a size", "largest segment: TCP_MAXSEG"},
    {Key::keepalive, "keepalive", Type::keepalive, SOL_SOCKET, SO_KEEPALIVE, Timing::any_time, 0, INT64_MAX,
     "off, IDLE[:INTERVAL[:COUNT]]", "keep-alive probes, as in 60s:10s:5"},
    {Key::user_timeout, "user_timeout", Type::duration, IPPROTO_TCP, TCP_USER_TIMEOUT, Timing::any_time,
     0, 500LL * 3600 * 1'000'000,
     "a duration", "how long sent data may stay unacknowledged: TCP_USER_TIMEOUT"},
    {Key::quickack, "quickack", Type::toggle, IPPROTO_TCP, TCP_QUICKACK, Timing::every_read, 0, 1,
     "on", "acknowledge at once instead of after a delay"},
    {Key::priority, "priority", Type::number, SOL_SOCKET, SO_PRIORITY, Timing::any_time, 0, UINT32_MAX,
     "a number", "queueing priority: SO_PRIORITY"},
    {Key::mark, "mark", Type::number, SOL_SOCKET, SO_MARK, Timing::any_time, 0, UINT32_MAX,
     "a number", "mark for routing and firewall rules: SO_MARK"},
    {Key::coalesce, "coalesce", Type::mode, 0, 0, Timing::library, 0, 2,
     "off, cork, buffer", "join small writes, in the kernel (cork) or in the process (buffer)"},
    {Key::coalesce_size, "coalesce_size", Type::size, 0, 0, Timing::library, 1, 16 << 20,
     "a size (64K)", "the most that is held"},
    {Key::coalesce_delay, "coalesce_delay", Type::duration, 0, 0, Timing::library, 1, 60'000'000,
     "a duration (1ms)", "the longest that bytes are held"},
    {Key::connect_timeout, "connect_timeout", Type::delay, 0, 0, Timing::library, 1000, 3'600'000'000,
     "a duration, none", "a handshake that takes longer fails"},
    {Key::prefer, "prefer", Type::family, 0, 0, Timing::library, 0, 1,
     "ipv4, ipv6", "the family that comes first among a name's addresses"},
    {Key::source, "source", Type::address, 0, 0, Timing::library, 0, 0,
     "an address of this machine", "the address that outgoing connections leave from"},
    {Key::interface, "interface", Type::device, 0, 0, Timing::library, 0, 0,
     "a device, such as wg0", "the device that outgoing connections leave by"},
});
// clang-format on

inline constexpr std::size_t kKeyCount = kOptions.size();

constexpr std::size_t index_of(Key key) { return static_cast<std::size_t>(key); }
constexpr const Option& option_of(Key key) { return kOptions[index_of(key)]; }

/// Whether a key is kept by steering the pacing rate or the receive window for as long as the connection lasts.
constexpr bool is_steered(Key key) { return key == Key::upload || key == Key::download || key == Key::max_delay; }

static_assert(
    [] {
      for (std::size_t row = 0; row < kKeyCount; ++row) {
        if (index_of(kOptions[row].key) != row) return false;
      }
      return true;
    }(),
    "kOptions must be in the order of Key");

}  // namespace nagle
