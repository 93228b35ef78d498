#include "tcp/option.hpp"

#include <cerrno>
#include <climits>
#include <cstring>

#include "policy/words.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

using kernel::get_option;
using kernel::set_option;

// SO_BUF_LOCK and its bits, which headers older than Linux 5.15 lack.
constexpr int kBufferLock = 72;
constexpr bool sends(const Option& buffer) { return buffer.number == SO_SNDBUF; }
constexpr int lock_bit(const Option& buffer) { return sends(buffer) ? 1 : 2; }

/// An option's integer in a policy's terms.
Value from_kernel(const Option& option, int raw) {
  if (option.key == Key::nagle) return Value::of(raw == 0 ? 1 : 0);
  const std::int64_t number = static_cast<unsigned>(raw);
  switch (option.type) {
    case Type::toggle: return Value::of(raw != 0 ? 1 : 0);
    case Type::marking: return Value::of(number & 0xfc);
    case Type::integer: return Value::of(option.most > INT32_MAX ? number : raw);
    case Type::duration: return Value::of(number * 1000);
    case Type::rate: return Value::of(number == UINT_MAX ? kUnlimited : number);
    default: return Value::of(number);
  }
}

int to_kernel(const Option& option, const Value& value) {
  if (option.key == Key::nagle) return value.number == 0 ? 1 : 0;
  return static_cast<int>(option.type == Type::duration ? value.number / 1000 : value.number);
}

Value from_wide_rate(unsigned long rate) {
  return Value::of(rate >= static_cast<unsigned long>(LONG_MAX) ? kUnlimited : static_cast<std::int64_t>(rate));
}

int set_marking(int fd, int marking) {
  // IP_TOS overwrites SO_PRIORITY. One that the old marking cannot have caused is the program's own, and stays.
  const int old_marking = get_option(fd, IPPROTO_IP, IP_TOS).value_or(0) & 0xfc;
  const int priority = get_option(fd, SOL_SOCKET, SO_PRIORITY).value_or(0);
  constexpr std::array kPriorityOfMarking{0, 2, 6, 4};
  // An IPv6 socket uses IP_TOS towards a mapped IPv4 address, so it needs both.
  int error = set_option(fd, IPPROTO_IP, IP_TOS, marking);
  if (priority != kPriorityOfMarking[static_cast<std::size_t>(old_marking >> 3 & 3)]) {
    set_option(fd, SOL_SOCKET, SO_PRIORITY, priority);
  }
  if (get_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_INET6) error = set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, marking);
  return error;
}

Value read_marking(int fd, const Option& option) {
  const int v4 = get_option(fd, IPPROTO_IP, IP_TOS).value_or(0) & 0xfc;
  return from_kernel(option, v4 != 0 ? v4 : get_option(fd, IPPROTO_IPV6, IPV6_TCLASS).value_or(0));
}

int set_buffer(int fd, const Option& option, const Value& value) {
  if (value.number == kAutotune) {
    const std::optional<int> locks = get_option(fd, SOL_SOCKET, kBufferLock);
    if (!locks) return ENOPROTOOPT;
    return (*locks & lock_bit(option)) == 0 ? 0 : set_option(fd, SOL_SOCKET, kBufferLock, *locks & ~lock_bit(option));
  }
  const int size = to_kernel(option, value);
  const int error = set_option(fd, SOL_SOCKET, option.number, size);
  if (error == 0 && get_option(fd, SOL_SOCKET, option.number).value_or(0) / 2 < size) {
    set_option(fd, SOL_SOCKET, sends(option) ? SO_SNDBUFFORCE : SO_RCVBUFFORCE, size);
  }
  return error;
}

Value read_buffer(int fd, const Option& option) {
  const std::optional<int> locks = get_option(fd, SOL_SOCKET, kBufferLock);
  if (option.type == Type::buffer && locks && (*locks & lock_bit(option)) == 0) return Value::of(kAutotune);
  return Value::of(get_option(fd, SOL_SOCKET, option.number).value_or(0) / 2);
}

int set_keepalive(int fd, Keepalive keepalive) {
  for (const auto& [name, number] : {std::pair{TCP_KEEPIDLE, keepalive.idle % Keepalive::kOwnIdle},
                                     {TCP_KEEPINTVL, keepalive.interval},
                                     {TCP_KEEPCNT, keepalive.count}}) {
    if (const int error = number != 0 ? set_option(fd, IPPROTO_TCP, name, number) : 0) return error;
  }
  return set_option(fd, SOL_SOCKET, SO_KEEPALIVE, keepalive.idle != 0 ? 1 : 0);
}

Value read_keepalive(int fd) {
  if (get_option(fd, SOL_SOCKET, SO_KEEPALIVE).value_or(0) == 0) return Value::of(0);
  const auto get = [fd](int name) { return get_option(fd, IPPROTO_TCP, name).value_or(0); };
  return Value::of(Keepalive{get(TCP_KEEPIDLE), get(TCP_KEEPINTVL), get(TCP_KEEPCNT)}.pack());
}

/// Unset unless the socket listens.
Value read_backlog(int fd) {
  const auto info = get_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO);
  return info && TcpState{info->tcpi_state} == TcpState::listening ? Value::of(info->tcpi_sacked) : Value{};
}

/// A second listen only changes the length. A first one would open a port.
int set_backlog(int fd, int length) {
  if (get_option(fd, SOL_SOCKET, SO_ACCEPTCONN) != 1) return EBADF;
  return static_cast<int>(-kernel::call(SYS_listen, fd, length));
}

/// The kernel refuses some options after bind or connect, even with the value that they have.
int set_integer(int fd, const Option& option, int number) {
  const int error = set_option(fd, option.level, option.number, number);
  return error == EINVAL && get_option(fd, option.level, option.number) == number ? 0 : error;
}

int set_value(int fd, const Option& option, const Value& value) {
  switch (option.type) {
    case Type::integer: return set_integer(fd, option, to_kernel(option, value));
    case Type::queue: return set_backlog(fd, to_kernel(option, value));
    case Type::marking: return set_marking(fd, to_kernel(option, value));
    case Type::udp_buffer:
    case Type::buffer: return set_buffer(fd, option, value);
    case Type::algorithm: return set_option(fd, option.level, option.number, value.name);
    case Type::keepalive: return set_keepalive(fd, Keepalive::unpack(value.number));
    case Type::rate:  // kUnlimited becomes all ones, as the kernel has it
      return set_option(
          fd, option.level, option.number,
          static_cast<unsigned long>(std::min<std::uint64_t>(static_cast<std::uint64_t>(value.number), ULONG_MAX)));
    default: return set_option(fd, option.level, option.number, to_kernel(option, value));
  }
}

void add_remedy(Message& message, const Option& option, const Value& wanted, int error) {
  const std::string_view name = option.type == Type::algorithm ? wanted.name.data() : "";
  if (option.type == Type::algorithm && error == ENOENT) {
    message.add(explain_not_loaded(name));
  } else if (option.type == Type::algorithm && error == EPERM) {
    constexpr std::string_view kAllowed = "net.ipv4.tcp_allowed_congestion_control";
    message.add("it is not allowed here; add it with: sudo sysctl ", kAllowed, "=\"$(sudo sysctl -n ", kAllowed, ") ",
                name, '"');
  } else if (option.type == Type::buffer && error == ENOPROTOOPT) {
    message.add("this kernel cannot turn autotuning back on (SO_BUF_LOCK came in Linux 5.15); give a size instead");
  } else if (error == EPERM || error == EACCES) {
    message.add("it needs CAP_NET_ADMIN", option.key == Key::priority ? "; 0 to 6 do not" : "");
  } else if (error == ENOPROTOOPT || error == EOPNOTSUPP) {
    message.add("this kernel lacks it for this kind of socket");
  } else if (error == EINVAL && option.timing == Timing::before_bind) {
    message.add("the socket was already bound when its policy became known");
  } else {
    message.add(kernel::describe(error));
  }
}

}  // namespace

Outcome apply_option(int fd, const Option& option, const Value& value) {
  const int error = set_value(fd, option, value);
  return {error, read_option(fd, option)};
}

Value read_option(int fd, const Option& option) {
  if (option.timing == Timing::library) return {};
  switch (option.type) {
    case Type::marking: return read_marking(fd, option);
    case Type::queue: return read_backlog(fd);
    case Type::udp_buffer:
    case Type::buffer: return read_buffer(fd, option);
    case Type::keepalive: return read_keepalive(fd);
    case Type::algorithm: {
      const auto name = get_option<std::array<char, 16>>(fd, option.level, option.number);
      return name ? Value::named({name->data(), strnlen(name->data(), name->size())}) : Value{};
    }
    case Type::rate:
      return from_wide_rate(get_option<unsigned long>(fd, option.level, option.number).value_or(ULONG_MAX));
    default: {
      const std::optional<int> raw = get_option(fd, option.level, option.number);
      return raw ? from_kernel(option, *raw) : Value{};
    }
  }
}

bool can_unlock_buffers() {
  const auto fd = static_cast<int>(kernel::call(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const bool has_lock = get_option(fd, SOL_SOCKET, kBufferLock).has_value();
  kernel::call(SYS_close, fd);
  return has_lock;
}

void lock_buffer(int fd, const Option& option) {
  if (const std::optional<int> locks = get_option(fd, SOL_SOCKET, kBufferLock))
    set_option(fd, SOL_SOCKET, kBufferLock, *locks | lock_bit(option));
}

bool grants_buffer(const Option& option, const Value& size) {
  const auto fd = static_cast<int>(kernel::call(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const bool is_granted = fd >= 0 && !falls_short(option, size, apply_option(fd, option, size));
  kernel::call(SYS_close, fd);
  return is_granted;
}

bool falls_short(const Option& option, const Value& wanted, const Outcome& outcome) {
  // The kernel doubles a buffer's size and halves it again, which can lose a byte.
  const std::int64_t least = wanted.number - (option.type == Type::queue ? 0 : 1);
  const bool clamped = can_be_clamped(option) && wanted.number != kAutotune && outcome.granted.is_set() &&
                       outcome.granted.number != kAutotune && outcome.granted.number < least;
  return outcome.error != 0 || clamped;
}

std::optional<Message> explain_shortfall(const Option& option, const Value& wanted, const Outcome& outcome) {
  if (!falls_short(option, wanted, outcome)) return std::nullopt;

  Message message = Message::of(option.name, '=', print_value(option, wanted));
  if (outcome.error != 0) {
    add_remedy(message.add(" is refused: "), option, wanted, outcome.error);
    return message;
  }
  message.add(" is clamped to ", print_value(option, outcome.granted));
  if (option.type == Type::buffer) message.add(" and turns autotuning off; use ", option.name, "=auto, or");
  const std::string_view ceiling = option.type == Type::queue ? "somaxconn" : sends(option) ? "wmem_max" : "rmem_max";
  return message.add(option.type == Type::buffer ? "" : "; for more", ": sudo sysctl net.core.", ceiling, '=',
                     wanted.number);
}

Message explain_not_loaded(std::string_view congestion) {
  if (std::ranges::find(kAlgorithms, congestion) == kAlgorithms.end()) {
    return Message::of("Linux has none of that name; if it is a module of your own: ", command_to_load(congestion));
  }
  return Message::of("this kernel has not loaded ", congestion, "; to load it for good: ", command_to_load(congestion));
}

Message command_to_load(std::string_view congestion) {
  return Message::of("sudo modprobe tcp_", congestion, " && echo tcp_", congestion,
                     " | sudo tee /etc/modules-load.d/tcp_", congestion, ".conf");
}

const Option* option_for(int level, int name) {
  if (level == IPPROTO_IPV6 && name == IPV6_TCLASS) return &option_of(Key::tos);
  if (level == SOL_SOCKET && name == SO_SNDBUFFORCE) return &option_of(Key::sndbuf);
  if (level == SOL_SOCKET && name == SO_RCVBUFFORCE) return &option_of(Key::rcvbuf);
  if (level == IPPROTO_TCP && (name == TCP_KEEPIDLE || name == TCP_KEEPINTVL || name == TCP_KEEPCNT)) {
    return &option_of(Key::keepalive);
  }
  for (const Option& option : kOptions) {
    if (option.level == level && option.number == name && is_tcp_option(option) && name != 0) return &option;
  }
  return nullptr;
}

Value requested_value(const Option& option, int name, const void* data, socklen_t length) {
  if (data == nullptr || length == 0) return {};
  const auto* bytes = static_cast<const char*>(data);
  if (option.type == Type::algorithm) return Value::named({bytes, strnlen(bytes, std::min<socklen_t>(length, 15))});
  if (option.type == Type::rate && length >= sizeof(unsigned long)) {
    unsigned long rate = 0;
    std::memcpy(&rate, data, sizeof rate);
    return from_wide_rate(rate);
  }
  int raw = static_cast<unsigned char>(*bytes);  // IP_TOS also takes a single byte
  if (length >= sizeof raw) std::memcpy(&raw, data, sizeof raw);
  if (option.type != Type::keepalive) return from_kernel(option, raw);
  if (name == TCP_KEEPIDLE) return Value::of(Keepalive{raw}.pack());
  return name == SO_KEEPALIVE && raw == 0 ? Value::of(0) : Value{};
}

}  // namespace nagle
