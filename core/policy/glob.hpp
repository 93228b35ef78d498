#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace nagle {

/// Matches `*`, `?` and `[a-z]` or `[!a-z]`, ignoring case. libc's fnmatch would do, but it may allocate.
bool glob_matches(std::string_view pattern, std::string_view text);

/// A hashed set of neighbouring letters. A text that lacks a pair which a pattern spells out cannot match it, so a
/// look-up rules out most sections of a long config without running their globs.
class LetterPairs {
 public:
  static LetterPairs of_text(std::string_view text);
  static LetterPairs of_pattern(std::string_view pattern);

  [[nodiscard]] bool includes(const LetterPairs& other) const {
    std::uint64_t missing = 0;
    for (std::size_t word = 0; word < bits_.size(); ++word) missing |= other.bits_[word] & ~bits_[word];
    return missing == 0;
  }

 private:
  void add(char left, char right);

  std::array<std::uint64_t, 4> bits_{};
};

}  // namespace nagle
