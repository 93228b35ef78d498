#include "policy/c_names.hpp"

#include "policy/values.hpp"

namespace nagle {
namespace {

struct Refused {
  std::string_view names;  ///< separated by spaces
  std::string_view reason;
};

constexpr auto kRefused = std::to_array<Refused>({
    {"SO_TYPE SO_ERROR SO_ACCEPTCONN SO_PROTOCOL SO_DOMAIN SO_SNDLOWAT SO_PEERCRED SO_PEERNAME SO_PEERSEC "
     "SO_PEERGROUPS "
     "SO_PEERPIDFD SO_MEMINFO SO_COOKIE SO_NETNS_COOKIE SO_INCOMING_NAPI_ID SO_BPF_EXTENSIONS SO_GET_FILTER "
     "SO_ORIGINAL_DST TCP_INFO TCP_CC_INFO TCP_SAVED_SYN TCP_ZEROCOPY_RECEIVE TCP_IS_MPTCP IP_MTU IP_PKTOPTIONS "
     "IP_PROTOCOL IPV6_PATHMTU",
     "it is read-only"},
    {"SO_RCVTIMEO SO_SNDTIMEO", "it is no integer; to end a connection that moves nothing, use idle_timeout"},
    {"SO_LINGER SO_ATTACH_FILTER SO_ATTACH_REUSEPORT_CBPF SO_TXTIME TCP_MD5SIG TCP_MD5SIG_EXT TCP_ULP TCP_FASTOPEN_KEY "
     "TCP_AO_ADD_KEY TCP_AO_DEL_KEY TCP_AO_INFO IP_OPTIONS IP_IPSEC_POLICY IP_XFRM_POLICY IP_ADD_MEMBERSHIP "
     "IP_DROP_MEMBERSHIP IPV6_JOIN_GROUP IPV6_LEAVE_GROUP IPV6_ADD_MEMBERSHIP IPV6_DROP_MEMBERSHIP IPV6_PKTINFO "
     "IPV6_HOPOPTS IPV6_DSTOPTS IPV6_RTHDR IPV6_RTHDRDSTOPTS IPV6_FLOWLABEL_MGR IPV6_IPSEC_POLICY IPV6_XFRM_POLICY",
     "it is no integer"},
    {"SO_ATTACH_BPF SO_ATTACH_REUSEPORT_EBPF SO_DETACH_FILTER SO_DETACH_BPF SO_DETACH_REUSEPORT_BPF SO_CNX_ADVICE "
     "IPV6_ADDRFORM",
     "it is an action, not a setting"},
    {"SO_RCVLOWAT SO_OOBINLINE SO_PEEK_OFF", "it would change what the program's reads return, or when"},
    {"TCP_CORK", "it would hold back what the program's writes send; coalesce=cork joins them safely"},
    {"TCP_FASTOPEN_CONNECT", "it would change what connect means, which would succeed before any handshake"},
    {"IP_BIND_ADDRESS_NO_PORT", "it would change what bind means, which would choose no port; source= binds so"},
    {"IPV6_FLOWINFO_SEND", "it would change what the address in the program's connect means"},
    {"SO_LOCK_FILTER", "it would change what the program's calls mean, by making those that set a filter fail"},
    {"SO_ZEROCOPY", "it would change what a send means, by using the program's memory after it returns"},
    {"TCP_REPAIR TCP_REPAIR_QUEUE TCP_REPAIR_OPTIONS TCP_REPAIR_WINDOW TCP_QUEUE_SEQ TCP_TIMESTAMP",
     "repair mode would change what connect, write and close mean"},
    {"IP_RECVERR IPV6_RECVERR IP_RECVERR_RFC4884 IPV6_RECVERR_RFC4884 SO_SELECT_ERR_QUEUE SO_WIFI_STATUS "
     "SO_TIMESTAMPING",
     "it would change which errors the program's calls report"},
    {"SO_TIMESTAMP SO_TIMESTAMPNS SO_RXQ_OVFL SO_RCVMARK SO_RCVPRIORITY TCP_INQ IP_PKTINFO IP_RECVTOS IP_RECVTTL "
     "IP_RECVOPTS IP_RETOPTS IP_RECVORIGDSTADDR IP_RECVFRAGSIZE IP_PASSSEC IP_CHECKSUM IPV6_RECVPKTINFO "
     "IPV6_RECVHOPLIMIT IPV6_RECVTCLASS IPV6_RECVHOPOPTS IPV6_RECVDSTOPTS IPV6_RECVRTHDR IPV6_RECVPATHMTU "
     "IPV6_RECVORIGDSTADDR IPV6_RECVFRAGSIZE IPV6_FLOWINFO",
     "it would change what the program's reads return, by adding control messages"},
    {"SO_BROADCAST SO_NO_CHECK SO_NOFCS SO_PASSCRED SO_PASSSEC SO_PASSPIDFD IP_HDRINCL IP_NODEFRAG IP_ROUTER_ALERT "
     "IP_UNICAST_IF IP_MULTICAST_TTL IP_MULTICAST_LOOP IP_MULTICAST_IF IP_MULTICAST_ALL IPV6_HDRINCL IPV6_CHECKSUM "
     "IPV6_ROUTER_ALERT IPV6_DONTFRAG IPV6_UNICAST_IF IPV6_MULTICAST_HOPS IPV6_MULTICAST_LOOP IPV6_MULTICAST_IF "
     "IPV6_MULTICAST_ALL UDP_CORK UDP_SEGMENT UDP_GRO",
     "it means nothing to TCP, and of other sockets a policy sets only udp_rcvbuf and udp_sndbuf"},
    {"SO_BSDCOMPAT TCP_THIN_DUPACK", "Linux ignores it"},
    {"IPV6_MTU", "it does not size TCP's segments; use mss"},
    {"SO_BINDTOIFINDEX", "a device's number changes; give its name as interface="},
    {"SO_BUF_LOCK", "the keys sndbuf and rcvbuf govern it; auto unlocks a buffer, and a size locks it"},
});

bool is_bare_number(std::string_view text) { return static_cast<bool>(parse_number(text)); }

/// In the key's own spelling.
Word respelled(Alias::Unit unit, std::string_view text) {
  using Unit = Alias::Unit;
  const Parsed<bool> toggle = parse_switch(text);
  if (unit == Unit::opposite && toggle) return Word::of(toggle.value ? "off" : "on");
  const std::int64_t number = parse_number(text).value;
  const Word seconds = is_bare_number(text) ? Word::of(number, 's') : Word::of(text);
  switch (unit) {
    case Unit::bytes_a_second:
      // To the kernel all ones is no limit, and 0 a standstill.
      if (text == "-1" || number == UINT32_MAX) return Word::of("none");
      return is_bare_number(text) ? Word::of(number, "B/s") : Word::of(text);
    case Unit::milliseconds: return is_bare_number(text) ? Word::of(number, "ms") : Word::of(text);
    case Unit::idle: return seconds;
    case Unit::interval: return Word::of("keep:", seconds);
    case Unit::count: return Word::of("keep:keep:", text);
    default: return Word::of(text);
  }
}

Value merged_keepalive(const Value& earlier, const Value& later) {
  if (!earlier.is_set() || !later.is_set() || later.number == 0) return later;
  const Keepalive old = Keepalive::unpack(earlier.number);
  const Keepalive given = Keepalive::unpack(later.number);
  return Value::of(Keepalive{given.idle != Keepalive::kOwnIdle || old.idle == 0 ? given.idle : old.idle,
                             given.interval != 0 ? given.interval : old.interval,
                             given.count != 0 ? given.count : old.count}
                       .pack());
}

}  // namespace

std::optional<Message> parse_alias(const Alias& alias, std::string_view text, Value& value) {
  const Option& option = option_of(alias.key);
  if (text.empty()) return Message::of(alias.name, " needs a value");
  const bool is_keepalive = alias.key == Key::keepalive;
  const bool is_respelled = alias.unit != Alias::Unit::same && !same_word(text, "keep");
  Value parsed;
  if (const auto error = parse_value(option, is_respelled ? respelled(alias.unit, text).view() : text, parsed))
    return Message::of(alias.name, " means ", *error);
  if (is_keepalive && value.is_set() && parsed.is_set() && (value.number == 0) != (parsed.number == 0))
    return Message::of(alias.name, " contradicts keepalive=", print_value(option, value), ", which stands before it");
  value = is_keepalive ? merged_keepalive(value, parsed) : parsed;
  return std::nullopt;
}

std::optional<Message> explain_refused_option(std::string_view name) {
  for (const auto& [names, reason] : kRefused) {
    for (std::string_view rest = names; !rest.empty();) {
      if (const std::string_view known = take_until(rest, " "); same_word(known, name))
        return Message::of(known, " cannot be forced: ", reason);
    }
  }
  return std::nullopt;
}

bool looks_like_c_name(std::string_view name) {
  constexpr auto kPrefixes = std::to_array<std::string_view>({"so_", "tcp_", "ip_", "ipv6_"});
  return std::ranges::any_of(kPrefixes,
                             [name](std::string_view prefix) { return same_word(first(name, prefix.size()), prefix); });
}

}  // namespace nagle
