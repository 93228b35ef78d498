#include "support/format.hpp"

#include <sys/ioctl.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <initializer_list>

#include "sys/text.hpp"

namespace nagle {
namespace {

/// Three significant digits in the largest unit that leaves a whole part.
std::string scaled(double value, double step, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  int decimals = value < 9.995 ? 2 : 1;
  if (value >= 99.95 || (unit == units.begin() && value == std::floor(value))) decimals = 0;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
}

}  // namespace

std::string format_bytes(double bytes) { return scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"}); }

std::string format_rate(double bytes_per_second) {
  return scaled(bytes_per_second * 8, 1000, {"bit/s", "kbit/s", "Mbit/s", "Gbit/s"});
}

std::string format_time(Seconds time) { return scaled(time.count() * 1e6, 1000, {"us", "ms", "s"}); }

std::string format_share(double share) {
  return fmt::format("{:.{}f}%", share * 100, share < 0.00995 ? 2 : share < 0.0995 ? 1 : 0);
}

std::string format_count(double count) {
  std::string digits = fmt::format("{:.0f}", count);
  for (std::size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, 1, ',');
  return digits;
}

std::string printable(std::string_view text, bool lines) {
  std::string result;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = (byte >= 0x20 && byte != 0x7f) || (lines && (letter == '\n' || letter == '\t'));
    if (lines && letter == '\r') continue;  // ssh ends its messages with CRLF
    result += plain ? std::string(1, letter) : fmt::format("\\x{:02x}", byte);
  }
  return result;
}

std::string shortened(std::string_view text, std::size_t most) {
  if (text.size() <= most) return std::string(text);
  const std::size_t dots = std::min<std::size_t>(most, 3);
  std::size_t kept = most - dots;
  while (kept > 0 && (text[kept] & 0xc0) == 0x80) --kept;
  return std::string(text.substr(0, kept)).append(dots, '.');
}

std::string clipped(std::string_view text, std::size_t columns) {
  std::size_t end = 0;
  for (std::size_t seen = 0; end < text.size(); ++end) {
    if ((text[end] & 0xc0) != 0x80 && ++seen > columns) break;
  }
  return std::string(text.substr(0, end));
}

std::vector<std::string> wrapped(std::string_view text, std::size_t columns) {
  std::vector<std::string> lines;
  while (text.size() > columns) {
    std::size_t space = text.rfind(' ', columns);
    if (space == text.npos || space < text.find_first_not_of(' ')) space = text.find(' ', columns + 1);
    if (space == text.npos) break;
    lines.emplace_back(text.substr(0, space));
    text.remove_prefix(space + 1);
  }
  lines.emplace_back(text);
  return lines;
}

std::size_t columns_of(int fd) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0) return SIZE_MAX;
  return size.ws_col > 0 ? size.ws_col : 80;
}

std::string with_output(std::string_view message, std::string_view output) {
  constexpr std::size_t kMostLines = 20;
  constexpr std::size_t kLongestLine = 500;
  std::deque<std::string_view> lines;
  bool cut = false;
  while (!output.empty()) {
    const std::string_view line = take_until(output, "\r\n");
    if (!line.empty()) lines.push_back(line);
    if (lines.size() <= kMostLines) continue;
    lines.pop_front();
    cut = true;
  }
  std::string text = fmt::format("{}{}{}", message, lines.empty() ? "" : ":", cut ? "\n    ..." : "");
  for (const std::string_view line : lines) text += "\n    " + shortened(line, kLongestLine);
  return text;
}

std::string shell_quote(std::string_view word) {
  constexpr std::string_view kSafe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=,./:@%";
  if (!word.empty() && word.find_first_not_of(kSafe) == std::string_view::npos) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::string format_table(const Rows& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), width_of(printable(row[column])));
    }
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      const std::string padding(widths[column] - width_of(cell), ' ');
      line += (alignment[column] == 'r' ? padding + cell : cell + padding) + "  ";
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return table;
}

}  // namespace nagle
