// What a policy says about one connection.
#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "policy/address.hpp"
#include "policy/options.hpp"
#include "sys/text.hpp"

namespace nagle {

enum class Coalesce : std::uint8_t { off, cork, buffer };
enum class Family : std::uint8_t { ipv4, ipv6 };

/// The value of `sndbuf=auto` and `rcvbuf=auto`.
inline constexpr std::int64_t kAutotune = -1;
inline constexpr std::int64_t kUnlimited = -1;
inline constexpr std::int64_t kAnyFamily = 2;

/// In seconds. A zero interval or count is left to the program.
struct Keepalive {
  /// As `idle`, which is 0 for off: probes are on, and the time before the first is left to the program too.
  static constexpr int kOwnIdle = 0xffff;

  int idle = 0;
  int interval = 0;
  int count = 0;

  [[nodiscard]] constexpr std::int64_t pack() const {
    return std::int64_t{idle} | std::int64_t{interval} << 16 | std::int64_t{count} << 32;
  }
  static constexpr Keepalive unpack(std::int64_t packed) {
    return {static_cast<int>(packed & 0xffff), static_cast<int>(packed >> 16 & 0xffff), static_cast<int>(packed >> 32)};
  }
};

/// One key's value; its option's Type gives the meaning. Laid out alike on 32 and 64 bits, as reports carry it.
struct alignas(8) Value {
  enum class State : std::uint8_t {
    unset,  ///< nothing was said: left to the program, or to `auto`
    keep,   ///< left to the program, even under `auto`
    set,
  };

  std::int64_t number = 0;
  std::array<char, 16> name{};  ///< NUL-terminated, or the bytes of an address
  State state = State::unset;

  static constexpr Value of(std::int64_t number) { return {.number = number, .state = State::set}; }
  static constexpr Value of(const Address& address) {
    return {.name = std::bit_cast<decltype(name)>(address), .state = State::set};
  }
  static constexpr Value named(std::string_view name) {
    Value value = of(0);
    std::copy_n(name.begin(), std::min(name.size(), value.name.size() - 1), value.name.begin());
    return value;
  }

  [[nodiscard]] constexpr Address address() const { return std::bit_cast<Address>(name); }
  [[nodiscard]] constexpr bool is_set() const { return state == State::set; }
  bool operator==(const Value&) const = default;
};

/// Parses a value, or says why the text is none, with the nearest valid word where the key takes words.
[[nodiscard]] std::optional<Message> parse_value(const Option& option, std::string_view text, Value& value);
Word print_value(const Option& option, const Value& value);

struct Settings {
  std::array<Value, kKeyCount> values{};
  bool adaptive = false;  ///< profile `auto`: the controller decides the keys that are unset

  constexpr Value& operator[](Key key) { return values[index_of(key)]; }
  constexpr const Value& operator[](Key key) const { return values[index_of(key)]; }
  bool operator==(const Settings&) const = default;

  [[nodiscard]] constexpr std::int64_t number_or(Key key, std::int64_t fallback) const {
    return (*this)[key].is_set() ? (*this)[key].number : fallback;
  }
  [[nodiscard]] constexpr bool is_on(Key key) const { return number_or(key, 0) != 0; }
  [[nodiscard]] constexpr bool leaves_to_auto(Key key) const {
    return adaptive && (*this)[key].state == Value::State::unset;
  }
  /// Whether a rate or a delay is given, and is not `none`.
  [[nodiscard]] constexpr bool limits(Key key) const { return number_or(key, kUnlimited) != kUnlimited; }
  [[nodiscard]] constexpr bool steers() const {
    return limits(Key::upload) || limits(Key::download) || limits(Key::max_delay);
  }
  /// Whether some key needs its owner to look at the connection by the clock.
  [[nodiscard]] constexpr bool needs_watching() const { return steers() || limits(Key::idle_timeout); }
  /// Whether it says where outgoing connections leave from.
  [[nodiscard]] constexpr bool binds() const {
    return (*this)[Key::source].is_set() || (*this)[Key::interface].is_set();
  }
  /// The one that `family` names.
  [[nodiscard]] std::optional<Family> only_family() const;
  /// That one, or `prefer`, or else the family of `source`, since no other can be reached from there.
  [[nodiscard]] std::optional<Family> preferred_family() const;
  [[nodiscard]] constexpr Coalesce coalesce() const { return static_cast<Coalesce>(number_or(Key::coalesce, 0)); }
  [[nodiscard]] constexpr std::size_t coalesce_size() const {
    return static_cast<std::size_t>(number_or(Key::coalesce_size, 64 * 1024));
  }
  [[nodiscard]] constexpr std::chrono::microseconds coalesce_delay() const {
    return std::chrono::microseconds{number_or(Key::coalesce_delay, 1000)};
  }
};

/// Whether an open connection goes on with its `old` value when its policy changes to give this one. Nobody knows what
/// an option would have been if it had never been forced.
constexpr bool stays_on_open_connection(const Option& option, const Value& old, const Value& given) {
  const bool ends_by_itself = is_watched(option.key) || option.key == Key::max_rate || option.key == Key::quickack;
  return is_fixed_at_opening(option) || (old.is_set() && !given.is_set() && !ends_by_itself);
}

/// Whether they differ in a key that governs the pacing rate or the receive window.
constexpr bool pace_differently(const Settings& one, const Settings& other) {
  return std::ranges::any_of(std::array{Key::max_rate, Key::upload, Key::download, Key::max_delay},
                             [&](Key key) { return one[key] != other[key]; });
}

/// A policy string that gives these settings; "off" if nothing is said.
using PolicyText = Text<2047>;
PolicyText print_settings(const Settings& settings);

}  // namespace nagle
