#include "policy/address.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <cstddef>
#include <cstring>

namespace nagle {
namespace {

constexpr std::array<std::uint8_t, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

std::string_view unbracket(std::string_view text) {
  return text.starts_with('[') && text.ends_with(']') ? first(skip(text, 1), text.size() - 2) : text;
}

}  // namespace

Address Address::from(int family, const void* raw) {
  Address address;
  const std::size_t offset = family == AF_INET ? kMappedPrefix.size() : 0;
  std::copy_n(kMappedPrefix.begin(), offset, address.bytes.begin());
  std::memcpy(&address.bytes[offset], raw, address.bytes.size() - offset);
  return address;
}

std::optional<Address> Address::parse(std::string_view text) {
  const Word terminated = Word::of(unbracket(text));
  in6_addr raw{};
  for (const int family : {AF_INET, AF_INET6}) {
    if (inet_pton(family, terminated.c_str(), &raw) == 1) return from(family, &raw);
  }
  return std::nullopt;
}

bool Address::is_v4() const { return std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), bytes.begin()); }

bool Address::is_unspecified() const {
  return std::all_of(bytes.begin() + (is_v4() ? 12 : 0), bytes.end(), [](std::uint8_t byte) { return byte == 0; });
}

bool Address::is_loopback() const {
  Address one{};
  one.bytes.back() = 1;
  return is_v4() ? bytes[12] == 127 : *this == one;
}

bool Address::is_group() const {
  return is_v4() ? bytes[12] >> 4 == 0xe || (bytes[12] & bytes[13] & bytes[14] & bytes[15]) == 0xff : bytes[0] == 0xff;
}

Word Address::print() const {
  if (is_v4()) return Word::of(bytes[12], '.', bytes[13], '.', bytes[14], '.', bytes[15]);
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
  return Word::of(text.data());
}

std::optional<Endpoint> Endpoint::from(const sockaddr* raw, socklen_t length) {
  if (raw == nullptr || length < sizeof(sockaddr_in)) return std::nullopt;
  // Copied, because a program's address need not be aligned.
  sockaddr_in v4{};
  std::memcpy(&v4, raw, sizeof v4);
  if (v4.sin_family == AF_INET) return Endpoint{Address::from(AF_INET, &v4.sin_addr), ntohs(v4.sin_port)};
  if (v4.sin_family != AF_INET6 || length < offsetof(sockaddr_in6, sin6_scope_id)) return std::nullopt;
  const char* v6 = reinterpret_cast<const char*>(raw) + offsetof(sockaddr_in6, sin6_addr);
  return Endpoint{Address::from(AF_INET6, v6), ntohs(v4.sin_port)};
}

Word Endpoint::print() const {
  return address.is_v4() ? Word::of(address.print(), ':', port) : Word::of('[', address.print(), "]:", port);
}

Parsed<Network> Network::parse(std::string_view text) {
  text = unbracket(text);
  const bool has_prefix = text.find('/') != std::string_view::npos;
  const std::string_view written = take_until(text, "/");
  const std::optional<Address> address = Address::parse(written);
  if (!address) return {.error = "is not an address or a network such as 192.168.0.0/16; match a name with host="};
  if (!has_prefix) return {{*address, 128}};

  const int width = written.find(':') == std::string_view::npos ? 32 : 128;
  const Parsed<std::int64_t> prefix = parse_number(text);
  if (!prefix || prefix.value > width) return {.error = "needs a prefix length from 0 to 32 (IPv6: to 128)"};
  return {{*address, static_cast<std::uint8_t>(prefix.value + 128 - width)}};
}

bool Network::contains(const Address& candidate) const {
  const std::size_t whole = prefix / 8U;
  const unsigned rest = prefix % 8U;
  if (std::memcmp(address.bytes.data(), candidate.bytes.data(), whole) != 0) return false;
  if (rest != 0 && (address.bytes[whole] ^ candidate.bytes[whole]) >> (8 - rest) != 0) return false;
  return address.is_v4() == candidate.is_v4();  // ::/0 means every IPv6 peer, not every peer
}

}  // namespace nagle
