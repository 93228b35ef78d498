// Figures and tables for people.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <string_view>
#include <vector>

#include "support/lists.hpp"
#include "support/time.hpp"

namespace nagle {

/// "512 B", "8.0 MiB"
std::string format_bytes(double bytes);
/// "27.1 Mbit/s"
std::string format_rate(double bytes_per_second);
/// "250 us", "4.21 ms", "5.09 s"
std::string format_time(Seconds time);
inline std::string format_seconds(double seconds) { return format_time(Seconds(seconds)); }
/// "0.25%", "3.1%", "12%"
std::string format_share(double share);
/// "1,234,567"
std::string format_count(double count);
/// "1 segment", "2 segments"
inline std::string counted(double count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

/// Text that cannot steer a terminal: control characters become \xNN. Line breaks and tabs stay if `lines` is set.
std::string printable(std::string_view text, bool lines = false);
/// At most `most` bytes, ending in "..." if it was cut, and never cut inside a UTF-8 character.
std::string shortened(std::string_view text, std::size_t most);
/// The first `columns` characters.
std::string clipped(std::string_view text, std::size_t columns);
/// Lines of at most `columns` bytes, broken at spaces where there are any.
std::vector<std::string> wrapped(std::string_view text, std::size_t columns);
/// The width of the terminal at this descriptor. The largest number if it is none.
std::size_t columns_of(int fd);
/// `message`, then the last lines of what a program printed, indented.
std::string with_output(std::string_view message, std::string_view output);
/// One word for a POSIX shell, quoted only if it needs to be.
std::string shell_quote(std::string_view word);

std::string join(const auto& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}
inline std::string shell_join(const std::vector<std::string>& words) { return join(map_each(words, shell_quote), " "); }

using Rows = std::vector<std::vector<std::string>>;
/// Aligned columns. The first row is the heading; `alignment` has an 'l' or an 'r' for each column.
std::string format_table(const Rows& rows, std::string_view alignment);

}  // namespace nagle
