#include "policy/hints.hpp"

#include "policy/values.hpp"

namespace nagle {
namespace {

constexpr std::string_view kBothWays = "That limits what is sent, and 'download' what is received";

// From rsync, curl, wget, scp, borg, restic, trickle, tc, ssh, force_bind, libkeepalive and the kernel's own names.
constexpr auto kSynonyms = std::to_array<Synonym>({
    {"bwlimit limit rate limit_rate rate_limit ratelimit bandwidth bw speed max_speed throttle ceil", "upload",
     kBothWays},
    {"up limit_upload upload_limit upload_rate upload_ratelimit remote_ratelimit max_upload egress", "upload", ""},
    {"down limit_download download_limit download_rate max_download ingress", "download", ""},
    {"maxrate pacing_rate max_pacing_rate fq_rate", "max_rate", ""},
    {"delay latency target", "max_delay", ""},
    {"bind bind_address bindaddress bind_addr src saddr source_address local_address force_bind force_bind_address "
     "force_bind_address_v4 force_bind_address_v6",
     "source", ""},
    {"dev device iface nic bind_interface bindinterface bind_dev bind_device bindtodevice", "interface", ""},
    {"timeout", "connect_timeout",
     "That limits the handshake, 'user_timeout' the wait for an acknowledgement, and 'idle_timeout' a silence"},
    {"connecttimeout contimeout connection_timeout syncnt syn_retries", "connect_timeout", ""},
    {"tcp_syn_retries", "TCP_SYNCNT", "'connect_timeout' takes a time instead"},
    {"tcp_retries2", "user_timeout", "It takes a time, as in user_timeout=30s"},
    {"read_timeout recv_timeout inactivity_timeout stall_timeout speed_time", "idle_timeout", ""},
    {"address_family addressfamily ip_version disable_ipv6", "family", ""},
    {"prefer_family", "prefer", ""},
    {"ipv4 4 inet inet4_only", "prefer=ipv4", "family=ipv4 does not even look for IPv6"},
    {"ipv6 6 inet6 inet6_only", "prefer=ipv6", "family=ipv6 does not even look for IPv4"},
    {"keepidle keepintvl keepcnt keepalive_time keepalive_intvl keepalive_cnt keepalive_interval keepalive_probes "
     "tcp_keepalive_time tcp_keepalive_intvl tcp_keepalive_probes tcp_keepalive tcpkeepalive serveraliveinterval",
     "keepalive", "It takes IDLE:INTERVAL:COUNT, as in keepalive=180s:60s:20"},
    {"nodelay no_delay tcp_low_latency", "nagle", "nagle=off sets TCP_NODELAY"},
    {"dscp qos ipqos tclass dsfield", "tos", ""},
    {"iptos_lowdelay", "tos=lowdelay", ""},
    {"iptos_throughput", "tos=throughput", ""},
    {"iptos_reliability", "tos=reliability", ""},
    {"wmem send_buffer", "sndbuf", ""},
    {"rmem recvbuf receive_buffer window", "rcvbuf", ""},
    {"tcp_wmem", "sndbuf", "It takes one size, or auto"},
    {"tcp_rmem tcp_moderate_rcvbuf", "rcvbuf", "It takes one size, or auto"},
    {"wmem_max wmem_default", "sndbuf", "For UDP it is 'udp_sndbuf'. Only root gets more than net.core.wmem_max"},
    {"rmem_max rmem_default", "rcvbuf", "For UDP it is 'udp_rcvbuf'. Only root gets more than net.core.rmem_max"},
    {"udp_wmem_min udp_wmem", "udp_sndbuf", ""},
    {"udp_rmem_min udp_rmem udp_mem", "udp_rcvbuf", ""},
    {"somaxconn tcp_max_syn_backlog listen_backlog request_queue_size", "backlog", ""},
    {"cc congctl congestion_control tcp_congestion_control", "congestion", ""},
    {"maxseg advmss tcp_base_mss", "mss", ""},
    {"mtu", "mss", "That is the MTU less 40 bytes, or less 60 over IPv6"},
    {"tcp_mtu_probing", "mss", "No socket can probe by itself, but mss=1200 passes the same black holes"},
    {"fwmark", "mark", ""},
    {"lowat tcp_notsent_lowat", "notsent_lowat", ""},
    {"ip_default_ttl ttl", "IP_TTL", "Over IPv6 it is 'IPV6_UNICAST_HOPS'"},
    {"hop_limit", "IPV6_UNICAST_HOPS", ""},
    {"reuseaddr", "SO_REUSEADDR", ""},
    {"reuseport", "SO_REUSEPORT", ""},
    {"busy_poll busy_read", "SO_BUSY_POLL", ""},
    {"tcp_fin_timeout", "TCP_LINGER2", ""},
    {"tcp_thin_linear_timeouts", "TCP_THIN_LINEAR_TIMEOUTS", ""},
    {"tcp_fastopen", "TCP_FASTOPEN", "It takes the length of a listener's queue, and needs that sysctl too"},
    {"ip_nonlocal_bind", "IP_FREEBIND", ""},
    {"ip_no_pmtu_disc", "IP_MTU_DISCOVER", ""},
    {"ip_local_port_range", "IP_LOCAL_PORT_RANGE", "It takes the highest and the lowest port, as 0xHHHHLLLL"},
    {"bindv6only v6only", "IPV6_V6ONLY", ""},
    {"cork", "coalesce=cork", ""},
    {"buffer", "coalesce=buffer", ""},
    {"bbr", "congestion=bbr", ""},
    {"cubic", "congestion=cubic", ""},
    {"ledbat scavenger idle nice low bg", "background", ""},
});

bool lists(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    if (same_word(take_until(words, " "), word)) return true;
  }
  return false;
}

/// Collects the spellings that are valid and in range.
class Spellings {
 public:
  explicit Spellings(const Option& option) : option_(option) {}

  void offer(std::string_view digits, std::string_view prefix, std::string_view unit = {}) {
    const Word word = Word::of(digits, prefix, unit);
    const std::int64_t number = value_of(word);
    if (word.full() || number < option_.least || number > option_.most) return;
    if (option_.key == Key::user_timeout && number % 1000 != 0) return;
    text_.add(text_.empty() ? "" : " or ", word);
  }
  [[nodiscard]] const Message& text() const { return text_; }

 private:
  /// Negative if it is not valid.
  [[nodiscard]] std::int64_t value_of(std::string_view word) const {
    if (option_.type == Type::duration || option_.type == Type::delay) {
      const auto duration = parse_duration(word);
      return duration ? duration.value.count() : -1;
    }
    const Parsed<std::int64_t> number = option_.type == Type::rate ? parse_rate(word) : parse_size(word);
    return number ? number.value : -1;
  }

  const Option& option_;
  Message text_;
};

/// Removes the first of `words` that `text` starts with.
bool take_prefix(std::string_view& text, std::string_view words) {
  while (!words.empty()) {
    const std::string_view word = take_until(words, " ");
    if (!same_word(first(text, word.size()), word)) continue;
    text = skip(text, word.size());
    return true;
  }
  return false;
}

void offer_rates(Spellings& spellings, std::string_view digits, std::string_view unit) {
  // A bare number is kilobytes to rsync and trickle, and kilobits to scp. A long one is curl's bytes or tc's bits.
  const bool is_short_and_bare = unit.empty() && first(digits, digits.find('.')).size() <= 5;
  std::string_view prefix;
  if (is_short_and_bare || take_prefix(unit, "kilo ki k")) {
    prefix = "k";
  } else if (take_prefix(unit, "mega mi m")) {
    prefix = "M";
  } else if (take_prefix(unit, "giga gi g")) {
    prefix = "G";
  }
  const bool bits = take_prefix(unit, "bits bit");
  const bool bytes = !bits && take_prefix(unit, "bytes byte");
  if (!bits && !bytes) take_prefix(unit, "b");
  if (!unit.empty() && !lists("ps /s /sec /second", unit)) return;
  if (!bytes) spellings.offer(digits, prefix, "bit");
  if (!bits) spellings.offer(digits, prefix, "B/s");
}

/// The unit that a longer name stands for; empty if there is none.
std::string_view short_time_unit(std::string_view unit) {
  if (lists("us usec usecs microsecond microseconds", unit)) return "us";
  if (lists("ms msec msecs millis millisecond milliseconds", unit)) return "ms";
  if (lists("s sec secs second seconds", unit)) return "s";
  if (lists("m min mins minute minutes", unit)) return "min";
  return lists("h hr hrs hour hours", unit) ? "h" : "";
}

void offer_durations(Spellings& spellings, Key key, std::string_view digits, std::string_view unit) {
  if (!unit.empty()) return spellings.offer(digits, short_time_unit(unit));
  // The kernel counts TCP_USER_TIMEOUT in milliseconds, and ssh, curl and wget count their timeouts in seconds.
  const bool is_long = first(digits, digits.find('.')).size() > 3;
  const bool is_timeout = key == Key::user_timeout || key == Key::connect_timeout || key == Key::idle_timeout;
  if (is_timeout && !is_long) spellings.offer(digits, "s");
  if (!is_timeout || key == Key::user_timeout || is_long) spellings.offer(digits, "ms");
  if (key == Key::coalesce_delay) spellings.offer(digits, "us");
}

void offer_sizes(Spellings& spellings, std::string_view digits, std::string_view unit) {
  const std::string_view prefix = take_prefix(unit, "kilo k") ? "K" : take_prefix(unit, "mega m") ? "M" : "";
  if (unit.empty() || lists("b byte bytes", unit)) spellings.offer(digits, prefix);
}

void offer_quantities(Spellings& spellings, const Option& option, std::string_view digits, std::string_view unit) {
  const Word as_typed = Word::of(digits, unit);
  switch (option.type) {
    case Type::rate: return parse_rate(as_typed) ? spellings.offer(digits, unit) : offer_rates(spellings, digits, unit);
    case Type::duration:
    case Type::delay: return offer_durations(spellings, option.key, digits, unit);
    case Type::buffer:
    case Type::udp_buffer:
    case Type::size: return parse_size(as_typed) ? spellings.offer(digits, unit) : offer_sizes(spellings, digits, unit);
    default: return;
  }
}

/// libkeepalive and the kernel count bare seconds.
Message respell_keepalive(std::string_view text) {
  Message spelled;
  for (int field = 0; !text.empty(); ++field) {
    const std::string_view part = trim(take_until(text, ":,/"));
    const std::string_view digits = first(part, part.find_first_not_of("0123456789"));
    const std::string_view unit = trim(skip(part, digits.size()));
    const std::string_view ours = field == 2 ? "" : unit.empty() ? "s" : short_time_unit(unit);
    if (digits.empty() || field > 2 || (ours.empty() && !unit.empty())) return {};
    spelled.add(field == 0 ? "" : ":", digits, ours);
  }
  return spelled;
}

}  // namespace

bool is_sysctl(std::string_view word) {
  return begins_with(word, "net.") || begins_with(word, "net/") || begins_with(word, "/proc/sys/");
}

const Synonym* find_synonym(std::string_view word) {
  if (is_sysctl(word)) word = skip(word, word.find_last_of("./") + 1);
  word = skip(word, word.find_first_not_of('-'));  // pasted from a command line
  const auto* found = std::ranges::find_if(kSynonyms, [word](const Synonym& row) { return lists(row.words, word); });
  return found == kSynonyms.end() ? nullptr : found;
}

Message hint_for(const Synonym& synonym) {
  return Message::of("; did you mean '", synonym.ours, "'?", synonym.advice.empty() ? "" : " ", synonym.advice);
}

std::optional<std::string_view> instead_of_congestion(std::string_view name) {
  if (!lists("ledbat rledbat ledbatpp utp scavenger background", name)) return std::nullopt;
  return "Linux has none of that name; the profile 'background' gives way to other traffic";
}

Message respell(const Option& option, std::string_view text) {
  if (option.type == Type::keepalive) return respell_keepalive(text);
  std::string_view digits = first(text, text.find_first_not_of("0123456789.,"));
  const std::string_view unit = trim(skip(text, digits.size()));
  Spellings spellings(option);
  if (digits.find(',') == std::string_view::npos) {
    offer_quantities(spellings, option, digits, unit);
    return spellings.text();
  }
  const std::string_view whole = take_until(digits, ",");
  offer_quantities(spellings, option, Word::of(whole, '.', digits), unit);
  if (digits.size() == 3) offer_quantities(spellings, option, Word::of(whole, digits), unit);
  return spellings.text();
}

}  // namespace nagle
