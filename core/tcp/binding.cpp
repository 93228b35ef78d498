#include "tcp/binding.hpp"

#include <cerrno>
#include <cstring>

#include "sys/kernel.hpp"

namespace nagle {
namespace {

sockaddr_in as_ipv4(const Address& address) {
  sockaddr_in raw{};
  raw.sin_family = AF_INET;
  std::memcpy(&raw.sin_addr, &address.bytes[12], sizeof raw.sin_addr);
  return raw;
}

/// bind takes a subnet's broadcast address, and the connection then leaves from whichever the route gives. Only a
/// datagram socket tells the difference: it may not connect there. That sends nothing.
bool is_broadcast(const Address& address) {
  if (!address.is_v4() || address.bytes.back() % 4 != 3) return false;
  const long probe = kernel::call(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return false;
  const sockaddr_in raw = as_ipv4(address);
  const bool refused = kernel::call(SYS_connect, probe, &raw, sizeof raw) == -EACCES;
  kernel::call(SYS_close, probe);
  return refused;
}

}  // namespace

int bind_to_device(int fd, const Value& interface) {
  // Without privilege, a socket's device cannot be set twice, even to the same.
  return bound_device(fd) == interface ? 0 : kernel::set_option(fd, SOL_SOCKET, SO_BINDTODEVICE, interface.name);
}

int bind_to_address(int fd, const Address& source) {
  if (is_broadcast(source)) return EADDRNOTAVAIL;
  kernel::set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  if (kernel::get_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_INET) {
    const sockaddr_in raw = as_ipv4(source);
    return source.is_v4() ? static_cast<int>(-kernel::call(SYS_bind, fd, &raw, sizeof raw)) : EAFNOSUPPORT;
  }
  sockaddr_in6 raw{};
  raw.sin6_family = AF_INET6;
  std::memcpy(&raw.sin6_addr, source.bytes.data(), sizeof raw.sin6_addr);
  return static_cast<int>(-kernel::call(SYS_bind, fd, &raw, sizeof raw));
}

Value bound_device(int fd) {
  const auto name = kernel::get_option<decltype(Value::name)>(fd, SOL_SOCKET, SO_BINDTODEVICE);
  return name && name->front() != 0 ? Value::named(name->data()) : kNoDevice;
}

Message explain_binding(Key key, const Value& wanted, int error) {
  const Option& option = option_of(key);
  Message message = Message::of(option.name, '=', print_value(option, wanted), " is refused: ");
  if (error == EADDRNOTAVAIL) return message.add("this machine has no such address (see `ip address`)");
  if (error == ENODEV) {
    return message.add(key == Key::source ? "its device is gone" : "this machine has no such device (see `ip link`)");
  }
  if (error == EPERM && key == Key::interface) {
    return message.add("before Linux 5.7, or to change a socket's device, it needs CAP_NET_RAW");
  }
  if (error == EINVAL && key == Key::source && wanted.address().is_link_local()) {
    return message.add("a link-local address needs interface= too");
  }
  return message.add(kernel::describe(error));
}

}  // namespace nagle
