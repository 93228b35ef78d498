#include "sys/text.hpp"

namespace nagle {
namespace {

constexpr bool is_quote(char letter) { return letter == '"' || letter == '\''; }
constexpr char fold(char letter) { return letter == '-' ? '_' : lower(letter); }

/// Edits needed to turn one word into the other. Swapping two neighbours counts as one.
std::size_t edit_distance(std::string_view left, std::string_view right) {
  constexpr std::size_t kLongest = 31;
  left = first(left, kLongest);
  right = first(right, kLongest);
  std::array<std::array<std::uint8_t, kLongest + 1>, kLongest + 1> cost{};
  for (std::size_t i = 0; i <= left.size(); ++i) {
    for (std::size_t j = 0; j <= right.size(); ++j) {
      int best = static_cast<int>(i + j);
      if (i > 0 && j > 0) {
        const int replace = fold(left[i - 1]) == fold(right[j - 1]) ? 0 : 1;
        best = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + replace});
      }
      if (i > 1 && j > 1 && fold(left[i - 1]) == fold(right[j - 2]) && fold(left[i - 2]) == fold(right[j - 1])) {
        best = std::min(best, cost[i - 2][j - 2] + 1);
      }
      cost[i][j] = static_cast<std::uint8_t>(best);
    }
  }
  return cost[left.size()][right.size()];
}

}  // namespace

[[gnu::noinline]] void TextWriter::append(std::string_view text) {
  const std::size_t count = std::min(text.size(), room_.size());
  std::copy_n(text.data(), count, room_.data());
  room_ = room_.subspan(count);
}

[[gnu::noinline]] void TextWriter::append(const char* text) { append(std::string_view{text}); }

[[gnu::noinline]] void TextWriter::append(char letter) { append(std::string_view{&letter, 1}); }

void TextWriter::append_number(std::int64_t number) {
  if (number < 0) append('-');
  append_number(number < 0 ? 0 - static_cast<std::uint64_t>(number) : static_cast<std::uint64_t>(number));
}

void TextWriter::append_number(std::uint64_t number) {
  std::array<char, 20> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  append(std::string_view{digits.data(), static_cast<std::size_t>(end - digits.data())});
}

void TextWriter::append(Quoted quoted) {
  constexpr std::size_t kLongest = 100;
  constexpr std::string_view kHex = "0123456789abcdef";
  std::size_t shown = std::min(quoted.text.size(), kLongest);
  // A cut inside a UTF-8 sequence would leave the message invalid.
  while (shown > kLongest - 3 && shown < quoted.text.size() && (quoted.text[shown] & 0xc0) == 0x80) --shown;
  append('\'');
  for (const char letter : first(quoted.text, shown)) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7f) {
      append("\\x");
      append(kHex[byte / 16]);
      append(kHex[byte % 16]);
    } else {
      append(letter);
    }
  }
  append(quoted.text.size() > kLongest ? "...'" : "'");
}

std::string_view trim(std::string_view text) {
  text = skip(text, text.find_first_not_of(kBlanks));
  return first(text, text.find_last_not_of(kBlanks) + 1);
}

std::string_view unquote(std::string_view text) {
  if (text.size() < 2 || !is_quote(text.front()) || text.find(text.front(), 1) != text.size() - 1) return text;
  return first(skip(text, 1), text.size() - 2);
}

std::string_view take_until(std::string_view& text, std::string_view separators) {
  const std::string_view taken = first(text, text.find_first_of(separators));
  text = skip(text, taken.size() + 1);
  return taken;
}

std::size_t find_unquoted(std::string_view text, std::string_view letters) {
  char open_quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (open_quote != 0) {
      if (text[at] == open_quote) open_quote = 0;
    } else if (is_quote(text[at])) {
      open_quote = text[at];
    } else if (letters.find(text[at]) != std::string_view::npos) {
      return at;
    }
  }
  return std::string_view::npos;
}

std::string_view base_name(std::string_view path) { return skip(path, path.rfind('/') + 1); }

bool same_word(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, fold, fold);
}

Suggestion& Suggestion::consider(std::string_view candidate) {
  // An abbreviation is nearer than its length suggests: "cong" means "congestion", not "tos".
  const bool abbreviates = typed_.size() >= 3 && same_word(typed_, first(candidate, typed_.size()));
  const std::size_t distance = abbreviates ? 1 : edit_distance(typed_, candidate);
  if (distance < distance_) {
    distance_ = distance;
    best_ = candidate;
  }
  return *this;
}

}  // namespace nagle
