// Text without allocation or exceptions, which the preloaded library cannot have.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace nagle {

/// A user's text inside a message: printed in quotes, shortened, with control characters escaped.
struct Quoted {
  std::string_view text;
};

/// Writes the parts of a Text, whatever its capacity, so that this code exists once.
class TextWriter {
 public:
  explicit TextWriter(std::span<char> room) : room_(room) {}
  [[nodiscard]] std::size_t room_left() const { return room_.size(); }

  void append(std::string_view text);
  void append(const char* text);
  void append(char letter);
  void append(Quoted quoted);
  template <std::integral Number>
  void append(Number number) {
    append_number(std::conditional_t<std::is_signed_v<Number>, std::int64_t, std::uint64_t>{number});
  }

 private:
  void append_number(std::int64_t number);
  void append_number(std::uint64_t number);

  std::span<char> room_;
};

/// A NUL-terminated string of fixed capacity. What does not fit is cut off.
template <std::size_t Capacity>
class Text {
 public:
  constexpr Text() = default;

  template <class... Parts>
  static Text of(const Parts&... parts) {
    Text text;
    text.add(parts...);
    return text;
  }

  template <class... Parts>
  Text& add(const Parts&... parts) {
    TextWriter writer({bytes_.data() + size_, Capacity - size_});
    (writer.append(parts), ...);
    size_ = Capacity - writer.room_left();
    return *this;
  }

  constexpr void clear() {
    std::fill_n(bytes_.data(), size_, '\0');
    size_ = 0;
  }

  [[nodiscard]] constexpr std::string_view view() const { return {bytes_.data(), size_}; }
  [[nodiscard]] constexpr const char* c_str() const { return bytes_.data(); }
  [[nodiscard]] constexpr bool empty() const { return size_ == 0; }
  [[nodiscard]] constexpr bool full() const { return size_ == Capacity; }
  constexpr operator std::string_view() const { return view(); }

 private:
  std::array<char, Capacity + 1> bytes_{};
  std::size_t size_ = 0;
};

/// One line for a person: a cause and, where there is one, the remedy.
using Message = Text<511>;
/// A value as a policy would spell it.
using Word = Text<63>;

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr char lower(char letter) { return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter; }

// string_view::substr throws, which would link the C++ runtime, and starts_with calls it. These clamp instead.
constexpr std::string_view first(std::string_view text, std::size_t count) {
  return {text.data(), std::min(count, text.size())};
}
constexpr std::string_view skip(std::string_view text, std::size_t count) {
  text.remove_prefix(std::min(count, text.size()));
  return text;
}
constexpr bool begins_with(std::string_view text, std::string_view start) { return first(text, start.size()) == start; }

inline constexpr std::string_view kBlanks = " \t\r\n";

std::string_view trim(std::string_view text);
/// Removes one pair of enclosing quotes, if there is one.
std::string_view unquote(std::string_view text);
/// Removes and returns the text before the first of `separators`, and drops that separator.
std::string_view take_until(std::string_view& text, std::string_view separators);
/// Like find_first_of, but blind inside quotes.
std::size_t find_unquoted(std::string_view text, std::string_view letters);
std::string_view base_name(std::string_view path);
/// Equal but for letter case and `-` in place of `_`.
bool same_word(std::string_view left, std::string_view right);

/// Finds the valid word nearest to a mistyped one.
class Suggestion {
 public:
  explicit Suggestion(std::string_view typed) : typed_(typed) {}
  Suggestion& consider(std::string_view candidate);
  [[nodiscard]] std::string_view best() const { return best_; }
  [[nodiscard]] std::size_t distance() const { return distance_; }
  /// Whether the best is close enough to be a slip. Any short word is within a few edits of any other.
  [[nodiscard]] bool is_near() const { return distance_ <= std::clamp<std::size_t>(typed_.size() / 3, 1, 3); }
  /// "; did you mean 'best'?", or nothing if no word is near.
  [[nodiscard]] Word hint() const { return is_near() ? Word::of("; did you mean ", Quoted{best_}, '?') : Word{}; }

 private:
  std::string_view typed_;
  std::string_view best_;
  std::size_t distance_ = SIZE_MAX;
};

}  // namespace nagle
