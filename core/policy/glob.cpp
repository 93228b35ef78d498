#include "policy/glob.hpp"

#include <utility>

#include "sys/text.hpp"

namespace nagle {
namespace {

/// Stands before the first letter and after the last.
constexpr char kEdge = '\0';

/// The length of the pattern's first element if that matches `letter`, else 0.
std::size_t match_one(std::string_view pattern, char letter) {
  letter = lower(letter);
  if (pattern.front() != '[') return pattern.front() == '?' || lower(pattern.front()) == letter ? 1 : 0;

  const bool negated = begins_with(pattern, "[!") || begins_with(pattern, "[^");
  const std::size_t close = pattern.find(']', negated ? 3 : 2);  // a ']' that comes first is a member
  if (close == std::string_view::npos) return letter == '[' ? 1 : 0;
  bool listed = false;
  for (std::size_t at = negated ? 2 : 1; at < close; ++at) {
    const char low = lower(pattern[at]);
    if (at + 2 < close && pattern[at + 1] == '-') at += 2;
    listed = listed || (low <= letter && letter <= lower(pattern[at]));
  }
  return listed != negated ? close + 1 : 0;
}

}  // namespace

void LetterPairs::add(char left, char right) {
  const auto byte = [](char letter) { return std::uint32_t{static_cast<unsigned char>(lower(letter))}; };
  const std::uint32_t bit = (byte(left) << 8 | byte(right)) * 0x9e3779b1U >> 24;  // Fibonacci hashing
  bits_[bit / 64] |= std::uint64_t{1} << bit % 64;
}

LetterPairs LetterPairs::of_text(std::string_view text) {
  LetterPairs pairs;
  char previous = kEdge;
  for (const char letter : text) pairs.add(std::exchange(previous, letter), letter);
  pairs.add(previous, kEdge);
  return pairs;
}

LetterPairs LetterPairs::of_pattern(std::string_view pattern) {
  const std::size_t first_set = pattern.find('[');
  const std::size_t last_set = pattern.rfind(']');
  LetterPairs pairs;
  char previous = kEdge;
  bool after_wild = false;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const bool wild = pattern[at] == '*' || pattern[at] == '?' || (first_set <= at && at <= last_set);
    if (!wild && !after_wild) pairs.add(previous, pattern[at]);
    previous = pattern[at];
    after_wild = wild;
  }
  if (!after_wild) pairs.add(previous, kEdge);
  return pairs;
}

bool glob_matches(std::string_view pattern, std::string_view text) {
  // The literal tail comes off first: it settles "*.example.org" without any backtracking.
  while (!pattern.empty() && pattern.back() != '*' && pattern.back() != '?' && pattern.back() != ']') {
    if (text.empty() || lower(text.back()) != lower(pattern.back())) return false;
    pattern.remove_suffix(1);
    text.remove_suffix(1);
  }

  bool starred = false;
  std::string_view after_star;
  std::string_view retry_from;
  while (!text.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      if (pattern.empty()) return true;
      starred = true;
      after_star = pattern;
      retry_from = text;
    } else if (const std::size_t length = pattern.empty() ? 0 : match_one(pattern, text.front()); length > 0) {
      pattern.remove_prefix(length);
      text.remove_prefix(1);
    } else if (starred) {
      retry_from.remove_prefix(1);
      pattern = after_star;
      text = retry_from;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

}  // namespace nagle
