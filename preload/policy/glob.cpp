#include "policy/glob.hpp"

#include "policy/text.hpp"

namespace nagle {
namespace {

/// The length of the pattern's first element if that matches `letter`, else 0.
std::size_t match_one(std::string_view pattern, char letter) {
  letter = lower(letter);
  if (pattern.front() != '[') return pattern.front() == '?' || lower(pattern.front()) == letter ? 1 : 0;

  const bool negated = pattern.starts_with("[!") || pattern.starts_with("[^");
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
