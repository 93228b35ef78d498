// IP addresses. An IPv4 address is kept in its IPv6-mapped form, so one rule covers both kinds of socket.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "policy/values.hpp"
#include "sys/text.hpp"

namespace nagle {

struct Address {
  std::array<std::uint8_t, 16> bytes{};

  /// From an in_addr (AF_INET) or an in6_addr (AF_INET6).
  static Address from(int family, const void* raw);
  /// IPv6 may stand in brackets.
  static std::optional<Address> parse(std::string_view text);

  [[nodiscard]] bool is_v4() const;
  /// 0.0.0.0 or ::
  [[nodiscard]] bool is_unspecified() const;
  /// 127.0.0.0/8 or ::1
  [[nodiscard]] bool is_loopback() const;
  /// Multicast, or 255.255.255.255.
  [[nodiscard]] bool is_group() const;
  /// In IPv6's fe80::/10, where an address means nothing without its device.
  [[nodiscard]] bool is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }
  [[nodiscard]] Word print() const;
  bool operator==(const Address&) const = default;
};

struct Endpoint {
  Address address;
  std::uint16_t port = 0;

  /// Nothing unless it is a whole AF_INET or AF_INET6 address.
  static std::optional<Endpoint> from(const sockaddr* raw, socklen_t length);

  /// "192.0.2.1:22" or "[2001:db8::1]:22"
  [[nodiscard]] Word print() const;
  bool operator==(const Endpoint&) const = default;
};

struct Network {
  Address address;
  std::uint8_t prefix = 0;  ///< counted in the mapped form

  static Parsed<Network> parse(std::string_view text);

  [[nodiscard]] bool contains(const Address& candidate) const;
};

}  // namespace nagle
