// Sizes, rates, durations and the other kinds of value, from text and back.
#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "sys/text.hpp"

namespace nagle {

/// A value, or the reason why the text is not one. The reason completes "'TEXT' ...".
template <class T>
struct Parsed {
  T value{};
  std::string_view error{};
  explicit operator bool() const { return error.empty(); }
};

/// Decimal, or hexadecimal after `0x`.
Parsed<std::int64_t> parse_number(std::string_view text);
/// In bytes.
Parsed<std::int64_t> parse_size(std::string_view text);
/// In bytes per second.
Parsed<std::int64_t> parse_rate(std::string_view text);
Parsed<std::chrono::microseconds> parse_duration(std::string_view text);
Parsed<bool> parse_switch(std::string_view text);

// Each prints the shortest exact form, which parses back to the same value.
Word print_size(std::int64_t bytes);
Word print_rate(std::int64_t bytes_per_second);
Word print_duration(std::chrono::microseconds duration);

}  // namespace nagle
