#include "policy/settings.hpp"

#include "policy/values.hpp"
#include "policy/words.hpp"

namespace nagle {
namespace {

using Number = Parsed<std::int64_t>;

Number parse_probe_seconds(std::string_view text) {
  const auto duration = parse_duration(trim(text));
  if (!duration) return {.error = duration.error};
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration.value);
  if (seconds != duration.value || seconds.count() < 1 || seconds.count() > 32767) {
    return {.error = "needs whole seconds from 1s to 32767s"};
  }
  return {seconds.count()};
}

Number parse_keepalive(std::string_view text) {
  if (!is_digit(text.front())) return {.error = "is neither off nor IDLE[:INTERVAL[:COUNT]], such as 60s:10s:5"};
  const auto colons = std::ranges::count(text, ':');
  const Number idle = parse_probe_seconds(take_until(text, ":"));
  const Number interval = colons >= 1 ? parse_probe_seconds(take_until(text, ":")) : Number{};
  const Number count = colons >= 2 ? parse_number(trim(text)) : Number{};
  if (!idle) return idle;
  if (!interval) return interval;
  if (colons >= 2 && (!count || count.value < 1 || count.value > 127)) return {.error = "needs a count from 1 to 127"};
  return {
      Keepalive{static_cast<int>(idle.value), static_cast<int>(interval.value), static_cast<int>(count.value)}.pack()};
}

Number parse_marking(std::string_view text) {
  for (const Named& named : kOldMarkings) {
    if (same_word(text, named.word)) return {named.number};
  }
  return is_digit(text.front()) ? parse_number(text) : Number{.error = "is not none, a byte or a DSCP name"};
}

Number parse_as(Type type, std::string_view text) {
  switch (type) {
    case Type::toggle: {
      const Parsed<bool> toggle = parse_switch(text);
      return {toggle.value ? 1 : 0, toggle.error};
    }
    case Type::delay:
    case Type::duration: {
      const auto duration = parse_duration(text);
      return {duration.value.count(), duration.error};
    }
    case Type::marking: return parse_marking(text);
    case Type::buffer:
    case Type::size: return parse_size(text);
    case Type::rate: return parse_rate(text);
    case Type::number: return parse_number(text);
    case Type::keepalive: return parse_keepalive(text);
    default: return {.error = "is not off, cork or buffer"};
  }
}

/// Any module may add an algorithm, so an unknown name is an error only when it is one slip from a known one.
std::optional<Message> parse_algorithm(std::string_view text, Value& value) {
  value = Value::named(text);
  std::ranges::transform(value.name, value.name.begin(), lower);
  const std::string_view name = value.name.data();
  if (name.size() == text.size() && std::ranges::find(kAlgorithms, name) != kAlgorithms.end()) return std::nullopt;

  if (parse_switch(text) || name == "none" || name == "default" || name == "auto") {
    return Message::of("congestion: ", Quoted{text}, " is not the name of a congestion control; did you mean 'keep'?");
  }
  Suggestion suggestion(text);
  suggestion.consider("keep");
  for (const std::string_view known : kAlgorithms) suggestion.consider(known);
  if (name.size() == text.size() && suggestion.distance() > 1 &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == std::string_view::npos) {
    return std::nullopt;
  }
  return Message::of("congestion: ", Quoted{text}, " is not the name of a congestion control", suggestion.hint());
}

Word print_keepalive(Keepalive keepalive) {
  Word word = Word::of(keepalive.idle, 's');
  if (keepalive.interval != 0) word.add(':', keepalive.interval, 's');
  if (keepalive.count != 0) word.add(':', keepalive.count);
  return word;
}

Word print_byte(std::int64_t byte) {
  constexpr std::string_view kHex = "0123456789abcdef";
  return Word::of("0x", kHex[static_cast<std::size_t>(byte >> 4 & 15)], kHex[static_cast<std::size_t>(byte & 15)]);
}

}  // namespace

std::optional<Message> parse_value(const Option& option, std::string_view text, Value& value) {
  if (text.empty()) return Message::of(option.name, " needs a value: ", option.values);
  // The kernel decides by itself when to delay an ACK, so not forcing quickack is all that "off" can mean.
  const Parsed<bool> toggle = parse_switch(text);
  if (same_word(text, "keep") || (option.key == Key::quickack && toggle && !toggle.value)) {
    value = {.state = Value::State::keep};
    return std::nullopt;
  }
  if (option.type == Type::algorithm) return parse_algorithm(text, value);

  const bool says_no = toggle && !toggle.value;
  Suggestion suggestion(text);
  for (const Named& named : words_of(option.type)) {
    if (same_word(text, named.word) || (says_no && named.number == 0)) {
      value = Value::of(named.number);
      return std::nullopt;
    }
    suggestion.consider(named.word);
  }
  const Number number = parse_as(option.type, text);
  if (!number) {
    Message message = Message::of(option.name, ": ", Quoted{text}, ' ', number.error);
    // "on" is near "off" in spelling only.
    const bool slip = !toggle && !is_digit(text.front()) && suggestion.consider("keep").distance() <= 2;
    if (slip) message.add(suggestion.hint());
    return message;
  }
  if (number.value < option.least || number.value > option.most) {
    return Message::of(option.name, ": ", Quoted{text}, " is out of range; use ",
                       print_value(option, Value::of(option.least)), " to ",
                       print_value(option, Value::of(option.most)));
  }
  if (option.key == Key::user_timeout && number.value % 1000 != 0) {
    return Message::of(option.name, ": ", Quoted{text}, " needs whole milliseconds");
  }
  if (option.type == Type::marking && number.value % 4 != 0) {
    Message message =
        Message::of("tos: ", Quoted{text}, " sets the two low bits, which TCP keeps for ECN; did you mean ",
                    print_byte(number.value / 4 * 4));
    if (number.value < 64) message.add(", or DSCP ", number.value, ", which is ", print_byte(number.value * 4));
    return message.add('?');
  }
  value = Value::of(number.value);
  return std::nullopt;
}

Word print_value(const Option& option, const Value& value) {
  if (!value.is_set()) return Word::of("keep");
  for (const Named& named : words_of(option.type)) {
    if (named.number == value.number) return Word::of(named.word);
  }
  switch (option.type) {
    case Type::marking: return print_byte(value.number);
    case Type::buffer:
    case Type::size: return print_size(value.number);
    case Type::rate: return print_rate(value.number);
    case Type::delay:
    case Type::duration: return print_duration(std::chrono::microseconds{value.number});
    case Type::algorithm: return Word::of(value.name.data());
    case Type::keepalive: return print_keepalive(Keepalive::unpack(value.number));
    default: return Word::of(value.number);
  }
}

Message print_settings(const Settings& settings) {
  Message text = Message::of(settings.adaptive ? "auto" : "");
  for (const Option& option : kOptions) {
    if (settings[option.key].state == Value::State::unset) continue;
    text.add(text.empty() ? "" : ",", option.name, '=', print_value(option, settings[option.key]));
  }
  return text.empty() ? Message::of("off") : text;
}

}  // namespace nagle
