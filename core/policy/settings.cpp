#include "policy/settings.hpp"

#include "policy/hints.hpp"
#include "policy/values.hpp"
#include "policy/words.hpp"

namespace nagle {
namespace {

using Number = Parsed<std::int64_t>;

Number parse_probe_seconds(std::string_view text) {
  if (same_word(trim(text), "keep")) return {0};
  const auto duration = parse_duration(trim(text));
  if (!duration) return {.error = duration.error};
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration.value);
  if (seconds != duration.value || seconds.count() < 1 || seconds.count() > 32767) {
    return {.error = "needs whole seconds from 1s to 32767s"};
  }
  return {seconds.count()};
}

Number parse_keepalive(std::string_view text) {
  if (parse_switch(text).value) return {Keepalive::kOwnIdle};
  if (!is_digit(text.front()) && !same_word(first(text, 5), "keep:"))
    return {.error = "is not on, off or IDLE[:INTERVAL[:COUNT]], such as 60s:10s:5"};
  const auto colons = std::ranges::count(text, ':');
  const Number idle = parse_probe_seconds(take_until(text, ":"));
  const Number interval = colons >= 1 ? parse_probe_seconds(take_until(text, ":")) : Number{};
  const Number count = colons >= 2 ? parse_number(trim(text)) : Number{};
  if (!idle) return idle;
  if (!interval) return interval;
  if (colons >= 2 && (!count || count.value < 1 || count.value > 127)) return {.error = "needs a count from 1 to 127"};
  return {Keepalive{idle.value != 0 ? static_cast<int>(idle.value) : Keepalive::kOwnIdle,
                    static_cast<int>(interval.value), static_cast<int>(count.value)}
              .pack()};
}

/// `on` is not taken for 1 where that would be a quantity, as in IP_TTL.
Number parse_integer(const Option& option, std::string_view text) {
  if (const Parsed<bool> toggle = parse_switch(text); toggle && (!toggle.value || option.most <= 2))
    return {toggle.value ? 1 : 0};
  const bool is_negative = text.size() > 1 && text.front() == '-';
  const Number number = parse_number(skip(text, is_negative ? 1 : 0));
  if (!number && option.most == 1) return {.error = "is neither on nor off"};
  return {is_negative ? -number.value : number.value, number.error};
}

Number parse_marking(std::string_view text) {
  for (const Named& named : kOldMarkings) {
    if (same_word(text, named.word)) return {named.number};
  }
  return is_digit(text.front()) ? parse_number(text) : Number{.error = "is not none, a byte or a DSCP name"};
}

Number parse_as(const Option& option, std::string_view text) {
  switch (option.type) {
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
    case Type::udp_buffer:
    case Type::size: return parse_size(text);
    case Type::rate: return parse_rate(text);
    case Type::queue:
    case Type::number: return parse_number(text);
    case Type::integer: return parse_integer(option, text);
    case Type::keepalive: return parse_keepalive(text);
    case Type::family: return {.error = "is neither ipv4 nor ipv6"};
    case Type::families: return {.error = "is not ipv4, ipv6 or any"};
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
  if (const auto instead = instead_of_congestion(first(text, text.find('+')))) {
    return Message::of("congestion: ", Quoted{text}, ": ", *instead);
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

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [text](std::string_view word) { return same_word(text, word); });
}

bool names_family(Type type) { return type == Type::family || type == Type::families; }

bool asks_for_no_binding(std::string_view text) { return is_one_of(text, {"none", "off", "any", "auto", "default"}); }

std::optional<Message> parse_source(std::string_view text, Value& value) {
  Message message = Message::of("source: ", Quoted{text});
  const std::optional<Address> address = Address::parse(text);
  if (address ? address->is_unspecified() : asks_for_no_binding(text)) {
    return message.add(" names no address; did you mean 'keep'?");
  }
  if (address && address->is_group())
    return message.add(" is a multicast or broadcast address, not this machine's own");
  if (address) {
    value = Value::of(*address);
    return std::nullopt;
  }
  // As `ip address` and `ss` print it: with a prefix length, a device or a port.
  for (const std::size_t end : {text.find('/'), text.find('%'), text.rfind(':')}) {
    const std::optional<Address> alone = Address::parse(first(text, end));
    if (!alone) continue;
    return message.add(" is more than an address; write ", alone->print(),
                       text[end] == '%' ? ", and give the device as interface=" : "");
  }
  const bool like_device = text.find_first_of(".:") == std::string_view::npos && !is_digit(text.front());
  return message.add(" is not an IPv4 or IPv6 address", like_device ? "; give a device as interface=" : "");
}

std::optional<Message> parse_interface(std::string_view text, Value& value) {
  Message message = Message::of("interface: ", Quoted{text});
  if (const auto address = Address::parse(text)) return message.add(" is an address; write source=", address->print());
  if (asks_for_no_binding(text)) return message.add(" names no device; did you mean 'keep'?");
  if (text.size() >= value.name.size()) return message.add(" is longer than a device's name can be, 15 bytes");
  const auto is_odd = [](char letter) {
    const auto byte = static_cast<unsigned char>(letter);
    return byte <= ' ' || byte >= 0x7f || std::string_view("/:,=#;\"'").find(letter) != std::string_view::npos;
  };
  if (std::ranges::any_of(text, is_odd)) return message.add(" is not the name of a device, such as eth0 or wg0");
  value = Value::named(text);
  return std::nullopt;
}

/// rsync, curl and wget write 0 for no limit. A `max_delay` of 0 could as well ask for no delay.
bool means_no_limit(const Option& option, std::string_view text) {
  if (option.type != Type::rate && option.type != Type::delay) return false;
  return is_one_of(text, {"unlimited", "off", "no", "false"}) || (text == "0" && option.key != Key::max_delay);
}

Message explain_refusal(const Option& option, std::string_view text, std::string_view cause, Suggestion& nearest) {
  const Message message = Message::of(option.name, ": ", Quoted{text}, ' ');
  const Message spellings = respell(option, text);
  if (!spellings.empty() && (option.type != Type::keepalive || parse_keepalive(spellings))) {
    // After the semicolon comes the general advice, and this is better.
    return Message::of(message, first(cause, cause.find(';')), "; write ", spellings);
  }
  if (names_family(option.type) && is_one_of(text, {"4", "v4", "inet", "inet4", "6", "v6", "inet6"})) {
    return Message::of(message, cause, "; did you mean 'ipv", text.ends_with('6') ? '6' : '4', "'?");
  }
  if (option.type == Type::marking && same_word(first(text, 6), "iptos_")) {
    Suggestion marking(skip(text, 6));
    for (const Named& named : kOldMarkings) marking.consider(named.word);
    return Message::of(message, cause, marking.hint());
  }
  // "on" is near "off" in spelling only.
  const bool may_be_slip = !parse_switch(text) && !is_digit(text.front());
  return Message::of(message, cause, may_be_slip ? nearest.consider("keep").hint() : Word{});
}

Word print_keepalive(Keepalive keepalive) {
  const auto seconds = [](int count) {
    return count % Keepalive::kOwnIdle != 0 ? Word::of(count, 's') : Word::of("keep");
  };
  Word word = seconds(keepalive.idle);
  if (keepalive.interval != 0 || keepalive.count != 0) word.add(':', seconds(keepalive.interval));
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
  if (option.type == Type::address) return parse_source(text, value);
  if (option.type == Type::device) return parse_interface(text, value);
  if (means_no_limit(option, text)) text = "none";

  const bool says_no = toggle && !toggle.value && !names_family(option.type);
  Suggestion suggestion(text);
  for (const Named& named : words_of(option.type)) {
    if (same_word(text, named.word) || (says_no && named.number == 0)) {
      value = Value::of(named.number);
      return std::nullopt;
    }
    suggestion.consider(named.word);
  }
  const Number number = parse_as(option, text);
  if (!number) return explain_refusal(option, text, number.error, suggestion);
  if (number.value < option.least || number.value > option.most) {
    return Message::of(option.name, ": ", Quoted{text}, " is out of range; use ",
                       print_value(option, Value::of(option.least)), " to ",
                       print_value(option, Value::of(option.most)),
                       option.type == Type::rate || option.type == Type::delay ? ", or none" : "");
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
    case Type::udp_buffer:
    case Type::size: return print_size(value.number);
    case Type::rate: return print_rate(value.number);
    case Type::delay:
    case Type::duration: return print_duration(std::chrono::microseconds{value.number});
    case Type::address: return value.address().print();
    case Type::device:
    case Type::algorithm: return Word::of(value.name.data());
    case Type::keepalive: return print_keepalive(Keepalive::unpack(value.number));
    default: return Word::of(value.number);
  }
}

std::optional<Family> Settings::only_family() const {
  const std::int64_t family = number_or(Key::family, kAnyFamily);
  return family != kAnyFamily ? std::optional(static_cast<Family>(family)) : std::nullopt;
}

std::optional<Family> Settings::preferred_family() const {
  if (const std::optional<Family> only = only_family()) return only;
  if (const Value& prefer = (*this)[Key::prefer]; prefer.state != Value::State::unset) {
    return prefer.is_set() ? std::optional(static_cast<Family>(prefer.number)) : std::nullopt;
  }
  const Value& source = (*this)[Key::source];
  return source.is_set() ? std::optional(source.address().is_v4() ? Family::ipv4 : Family::ipv6) : std::nullopt;
}

PolicyText print_settings(const Settings& settings) {
  PolicyText text = PolicyText::of(settings.adaptive ? "auto" : "");
  for (const Option& option : kOptions) {
    if (settings[option.key].state == Value::State::unset) continue;
    text.add(text.empty() ? "" : ",", option.name, '=', print_value(option, settings[option.key]));
  }
  return text.empty() ? PolicyText::of("off") : text;
}

}  // namespace nagle
