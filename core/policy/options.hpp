// The table of policy keys. The parser, the log, `check`, `attach` and the help text all read it.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <string_view>

#include "sys/tcp.hpp"

namespace nagle {

/// In the order of application: IP_TOS overwrites SO_PRIORITY, so `priority` comes after `tos`. The options
/// that go by their C names follow the last of these, and have no enumerator.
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
  family,
  idle_timeout,
  backlog,
  udp_sndbuf,
  udp_rcvbuf,
};

/// How a value is written, and what Value::number then holds.
enum class Type : std::uint8_t {
  toggle,      ///< 0 or 1
  marking,     ///< the TOS byte
  buffer,      ///< bytes, or kAutotune
  udp_buffer,  ///< bytes
  size,        ///< bytes
  rate,        ///< bytes per second, or kUnlimited
  duration,    ///< microseconds
  delay,       ///< microseconds, or kUnlimited
  number,      ///< itself
  integer,     ///< the int that setsockopt takes
  queue,       ///< the length that listen takes
  algorithm,   ///< nothing: see Value::name
  keepalive,   ///< Keepalive::pack(), 0 for off
  mode,        ///< a Coalesce
  family,      ///< a Family
  families,    ///< a Family, or kAnyFamily
  address,     ///< nothing: see Value::address()
  device,      ///< nothing: see Value::name
};

enum class Timing : std::uint8_t {
  any_time,
  before_bind,    ///< has no effect on a socket that is bound already
  listener,       ///< means something only to a socket that listens
  handshake,      ///< takes full effect only if set before connect or listen
  after_connect,  ///< connect would replace it
  every_read,     ///< the kernel clears it, so the library sets it again
  library,        ///< no socket option: the library's own behaviour
  udp,            ///< never set on a TCP socket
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
inline constexpr auto kOwnKeys = std::to_array<Option>({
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
     "on, off, IDLE[:INTERVAL[:COUNT]]", "keep-alive probes, as in 60s:10s:5"},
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
    {Key::family, "family", Type::families, 0, 0, Timing::library, 0, 2,
     "ipv4, ipv6, any", "names are looked up in that family alone"},
    {Key::idle_timeout, "idle_timeout", Type::delay, 0, 0, Timing::library, 100'000, 500LL * 3600 * 1'000'000,
     "a duration, none", "a connection that moves nothing for so long fails"},
    {Key::backlog, "backlog", Type::queue, 0, 0, Timing::listener, 1, INT32_MAX,
     "a number", "the length of a listener's queue"},
    {Key::udp_sndbuf, "udp_sndbuf", Type::udp_buffer, SOL_SOCKET, SO_SNDBUF, Timing::udp, 1, (1 << 30) - 1,
     "a size", "send buffer of UDP sockets"},
    {Key::udp_rcvbuf, "udp_rcvbuf", Type::udp_buffer, SOL_SOCKET, SO_RCVBUF, Timing::udp, 1, (1 << 30) - 1,
     "a size", "receive buffer of UDP sockets"},
});

constexpr Option integer(std::string_view name, int level, int number, Timing timing, std::int64_t least,
                         std::int64_t most, std::string_view help) {
  return {{}, name, Type::integer, level, number, timing, least, most, most == 1 ? "a switch" : "a number", help};
}

/// The integer options of a TCP socket that have no key of their own. A number stands where some headers lack the name.
inline constexpr auto kIntegerOptions = std::to_array<Option>({
    integer("SO_REUSEADDR", SOL_SOCKET, SO_REUSEADDR, Timing::before_bind, 0, 1, "bind a port that old connections still have"),
    integer("SO_REUSEPORT", SOL_SOCKET, SO_REUSEPORT, Timing::before_bind, 0, 1, "share a port with other listeners"),
    integer("SO_DEBUG", SOL_SOCKET, SO_DEBUG, Timing::any_time, 0, 1, "the kernel's debugging flag"),
    integer("SO_DONTROUTE", SOL_SOCKET, SO_DONTROUTE, Timing::any_time, 0, 1, "reach only hosts on the same link"),
    integer("SO_BUSY_POLL", SOL_SOCKET, 46, Timing::any_time, 0, INT32_MAX, "microseconds for which a read polls the device"),
    integer("SO_PREFER_BUSY_POLL", SOL_SOCKET, 69, Timing::any_time, 0, 1, "poll in place of taking interrupts"),
    integer("SO_BUSY_POLL_BUDGET", SOL_SOCKET, 70, Timing::any_time, 0, 65535, "packets that one poll may take"),
    integer("SO_INCOMING_CPU", SOL_SOCKET, 49, Timing::listener, -1, INT32_MAX, "the core whose connections a listener prefers"),
    integer("SO_RESERVE_MEM", SOL_SOCKET, 73, Timing::any_time, 0, INT32_MAX, "bytes of memory that are set aside"),
    integer("SO_TXREHASH", SOL_SOCKET, 74, Timing::any_time, 0, 1, "try another path after a timeout"),
    integer("TCP_SYNCNT", IPPROTO_TCP, TCP_SYNCNT, Timing::handshake, 1, 127, "how often a SYN is sent again"),
    integer("TCP_LINGER2", IPPROTO_TCP, TCP_LINGER2, Timing::any_time, -1, INT32_MAX, "seconds for which a closed socket awaits the peer's FIN"),
    integer("TCP_DEFER_ACCEPT", IPPROTO_TCP, TCP_DEFER_ACCEPT, Timing::listener, 0, INT32_MAX, "seconds for which a listener awaits a caller's first bytes"),
    integer("TCP_WINDOW_CLAMP", IPPROTO_TCP, TCP_WINDOW_CLAMP, Timing::handshake, 0, INT32_MAX, "the largest receive window, in bytes"),
    integer("TCP_THIN_LINEAR_TIMEOUTS", IPPROTO_TCP, TCP_THIN_LINEAR_TIMEOUTS, Timing::any_time, 0, 1, "a thin stream's timeouts do not double"),
    integer("TCP_FASTOPEN", IPPROTO_TCP, TCP_FASTOPEN, Timing::listener, 0, INT32_MAX, "the length of a listener's Fast Open queue"),
    integer("TCP_FASTOPEN_NO_COOKIE", IPPROTO_TCP, 34, Timing::handshake, 0, 1, "Fast Open needs no cookie"),
    integer("TCP_SAVE_SYN", IPPROTO_TCP, TCP_SAVE_SYN, Timing::listener, 0, 2, "keep the headers of each caller's SYN"),
    integer("TCP_TX_DELAY", IPPROTO_TCP, 37, Timing::any_time, 0, INT32_MAX, "microseconds by which each packet is delayed"),
    integer("TCP_RTO_MAX_MS", IPPROTO_TCP, 44, Timing::any_time, 1000, 120'000, "the longest retransmission timeout"),
    integer("TCP_RTO_MIN_US", IPPROTO_TCP, 45, Timing::any_time, 1, 200'000, "the shortest retransmission timeout"),
    integer("TCP_DELACK_MAX_US", IPPROTO_TCP, 46, Timing::any_time, 1, 200'000, "the longest delay of an acknowledgement"),
    integer("IP_TTL", IPPROTO_IP, IP_TTL, Timing::any_time, 1, 255, "hops that a packet may make over IPv4"),
    integer("IP_MINTTL", IPPROTO_IP, IP_MINTTL, Timing::any_time, 0, 255, "IPv4 packets with a lower TTL are dropped"),
    integer("IP_MTU_DISCOVER", IPPROTO_IP, IP_MTU_DISCOVER, Timing::any_time, 0, 5, "path MTU discovery over IPv4; 0 allows fragments"),
    integer("IP_FREEBIND", IPPROTO_IP, IP_FREEBIND, Timing::before_bind, 0, 1, "bind an address that this machine lacks"),
    integer("IP_TRANSPARENT", IPPROTO_IP, IP_TRANSPARENT, Timing::before_bind, 0, 1, "act as a transparent proxy"),
    integer("IP_LOCAL_PORT_RANGE", IPPROTO_IP, 51, Timing::before_bind, 0, UINT32_MAX, "the ports to choose from, as 0xHHHHLLLL"),
    integer("IPV6_UNICAST_HOPS", IPPROTO_IPV6, IPV6_UNICAST_HOPS, Timing::any_time, -1, 255, "hops that a packet may make over IPv6"),
    integer("IPV6_MINHOPCOUNT", IPPROTO_IPV6, 73, Timing::any_time, 0, 255, "IPv6 packets with a lower hop limit are dropped"),
    integer("IPV6_MTU_DISCOVER", IPPROTO_IPV6, IPV6_MTU_DISCOVER, Timing::any_time, 0, 5, "path MTU discovery over IPv6"),
    integer("IPV6_AUTOFLOWLABEL", IPPROTO_IPV6, 70, Timing::any_time, 0, 1, "give packets a flow label"),
    integer("IPV6_ADDR_PREFERENCES", IPPROTO_IPV6, 72, Timing::handshake, 0, 0xffff, "the kind of source address: 1 temporary, 2 public"),
    integer("IPV6_V6ONLY", IPPROTO_IPV6, IPV6_V6ONLY, Timing::before_bind, 0, 1, "an IPv6 socket carries no IPv4"),
    integer("IPV6_FREEBIND", IPPROTO_IPV6, 78, Timing::before_bind, 0, 1, "as IP_FREEBIND"),
    integer("IPV6_TRANSPARENT", IPPROTO_IPV6, 75, Timing::before_bind, 0, 1, "as IP_TRANSPARENT"),
});
// clang-format on

inline constexpr std::size_t kKeyCount = kOwnKeys.size() + kIntegerOptions.size();

inline constexpr std::array<Option, kKeyCount> kOptions = [] {
  std::array<Option, kKeyCount> rows{};
  std::ranges::copy(kIntegerOptions, std::ranges::copy(kOwnKeys, rows.begin()).out);
  for (std::size_t row = kOwnKeys.size(); row < kKeyCount; ++row) rows[row].key = static_cast<Key>(row);
  return rows;
}();

using KeySet = std::bitset<kKeyCount>;

constexpr std::size_t index_of(Key key) { return static_cast<std::size_t>(key); }
constexpr const Option& option_of(Key key) { return kOptions[index_of(key)]; }

/// Whether a key is kept by steering the pacing rate or the receive window for as long as the connection lasts.
constexpr bool is_steered(Key key) { return key == Key::upload || key == Key::download || key == Key::max_delay; }

/// Whether somebody must stay with a connection to keep this key.
constexpr bool is_watched(Key key) { return is_steered(key) || key == Key::idle_timeout; }

constexpr bool is_tcp_option(const Option& option) {
  return option.timing != Timing::library && option.timing != Timing::udp;
}
/// Whether it can be set on a connection whose handshake is over.
constexpr bool suits_open_connection(const Option& option) {
  return option.timing == Timing::any_time || option.timing == Timing::after_connect ||
         option.timing == Timing::every_read || option.key == Key::rcvbuf;
}
/// Whether a listener gets it, for its own sake or for what happens before accept.
constexpr bool suits_listener(const Option& option) {
  return option.timing == Timing::handshake || option.timing == Timing::listener || option.type == Type::integer;
}
/// Whether a connection keeps for good the value that it was opened with.
constexpr bool is_fixed_at_opening(const Option& option) {
  return !suits_open_connection(option) && !is_watched(option.key) && option.timing != Timing::listener &&
         option.timing != Timing::udp;
}

static_assert(
    [] {
      for (std::size_t row = 0; row < kKeyCount; ++row) {
        if (index_of(kOptions[row].key) != row) return false;
      }
      return true;
    }(),
    "kOptions must be in the order of Key");

}  // namespace nagle
