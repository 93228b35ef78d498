// What the library tells `nagle run --stats`, `measure` and `tune` about each connection.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "policy/address.hpp"
#include "policy/match.hpp"
#include "policy/settings.hpp"
#include "sys/clock.hpp"
#include "sys/tcp.hpp"

namespace nagle {

/// Names an existing file, to which every process appends a Report when a connection starts and when it ends.
/// It is private between a `nagle` and the library of the same build.
inline constexpr const char* kReportVariable = "NAGLE_REPORT";

struct OptionReport {
  Value asked;    ///< by the program
  Value policy;   ///< by the policy, or last by `auto`
  Value granted;  ///< by the kernel; no limit for a steered key that does not hold
};

/// An OptionReport for each key. Those of integer options are packed, so that a Report fits one write to a pipe.
class OptionReports {
 public:
  [[nodiscard]] OptionReport get(Key key) const {
    if (index_of(key) < own_.size()) return own_[index_of(key)];
    const Packed& packed = integers_[index_of(key) - own_.size()];
    const auto unpack = [&](std::size_t part) {
      const std::int32_t raw = packed.numbers[part];
      const std::int64_t number = option_of(key).most > INT32_MAX ? std::int64_t{static_cast<std::uint32_t>(raw)} : raw;
      return packed.states[part] == Value::State::set ? Value::of(number) : Value{.state = packed.states[part]};
    };
    return {unpack(0), unpack(1), unpack(2)};
  }

  void put(Key key, const OptionReport& entry) {
    if (index_of(key) < own_.size()) {
      own_[index_of(key)] = entry;
      return;
    }
    const auto pack = [](const Value& value) { return static_cast<std::int32_t>(value.number); };
    integers_[index_of(key) - own_.size()] = {{pack(entry.asked), pack(entry.policy), pack(entry.granted)},
                                              {entry.asked.state, entry.policy.state, entry.granted.state}};
  }

  void put(Key key, Value OptionReport::*part, const Value& value) {
    OptionReport entry = get(key);
    entry.*part = value;
    put(key, entry);
  }

 private:
  struct Packed {
    std::array<std::int32_t, 3> numbers{};
    std::array<Value::State, 3> states{};
  };

  std::array<OptionReport, kOwnKeys.size()> own_{};
  std::array<Packed, kIntegerOptions.size()> integers_{};
};

struct Report {
  static constexpr std::uint32_t kMagic = 0x6e61676c;

  std::uint32_t magic = kMagic;
  std::int32_t pid = 0;
  std::uint64_t cookie = 0;  ///< the kernel's name for the socket, alike in every process that shares it
  std::uint64_t inode = 0;   ///< unlike the cookie, an MPTCP socket has it in common with its subflows
  std::array<char, 32> program{};
  std::array<char, 256> host{};  ///< the name that resolved to the peer, if any
  Endpoint local;
  Endpoint peer;
  Direction direction = Direction::out;
  bool final = false;               ///< false if no later report came: the process was killed, or is still running
  std::int32_t send_buffer = 0;     ///< as getsockopt gives it
  std::int32_t receive_buffer = 0;  ///< as getsockopt gives it
  Time opened{};                    ///< when the program connected or accepted, or was found to have it
  Time time{};                      ///< of this report
  std::uint32_t pushes = 0;         ///< ends of requests that `auto` sent, and Nagle's algorithm had held
  std::uint32_t quick_acks = 0;     ///< those of `auto` that brought more of an answer
  OptionReports options;
  /// Room for the tcp_info of kernels newer than the headers. Read it with info().
  alignas(8) std::array<std::uint8_t, 320> raw_info{};

  [[nodiscard]] tcp_info info() const {
    tcp_info result{};
    std::copy_n(raw_info.begin(), std::min(sizeof result, raw_info.size()), reinterpret_cast<std::uint8_t*>(&result));
    return result;
  }

  /// Expiries of the retransmission timer: tcpi_total_rto, which kernels before 6.7 leave 0.
  static constexpr std::size_t kTimeoutsOffset = 240;
  [[nodiscard]] std::uint16_t timeouts() const {
    std::uint16_t count = 0;
    std::copy_n(&raw_info[kTimeoutsOffset], sizeof count, reinterpret_cast<std::uint8_t*>(&count));
    return count;
  }
};

static_assert(std::is_trivially_copyable_v<Report>);

}  // namespace nagle
