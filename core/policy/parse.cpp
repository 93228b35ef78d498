// The syntax of policy strings and config files.
#include "policy/c_names.hpp"
#include "policy/hints.hpp"
#include "policy/policy.hpp"
#include "policy/values.hpp"

namespace nagle {
namespace {

using Error = std::optional<Message>;

Message located(Place place, std::string_view cause) { return Message::of(place.print(), ": ", cause); }

bool is_ascii(std::string_view text) {
  return std::ranges::none_of(text, [](char letter) { return (letter & 0x80) != 0; });
}

/// Full-width letters and other look-alikes are near no valid word, however right they seem.
Message unknown(std::string_view kind, std::string_view name, const Suggestion& suggestion) {
  if (const Error refusal = explain_refused_option(name)) return *refusal;
  const bool foreign = !is_ascii(name);
  Message message = Message::of("unknown ", kind, ' ', Quoted{name});
  if (foreign) message.add(", with characters that are not ASCII");
  if (const Synonym* synonym = find_synonym(name)) return message.add(hint_for(*synonym));
  if (is_sysctl(name))
    return message.add("; that is a sysctl, a setting of the whole machine, and no key does the same");
  if (looks_like_c_name(name) && !suggestion.is_near())
    return message.add("; `nagle check --help` lists the options that can be forced");
  return message.add(foreign || suggestion.is_near() ? suggestion.hint().view()
                                                     : "; `nagle check --help` lists the keys");
}

template <class Table>
const typename Table::value_type* find_named(const Table& table, std::string_view name, Suggestion& suggestion) {
  for (const auto& row : table) {
    if (same_word(row.name, name)) return &row;
  }
  // Or else "tcp" would pass for an abbreviation, and many short words for a slip.
  for (const auto& row : table) {
    if (looks_like_c_name(row.name) == looks_like_c_name(name)) suggestion.consider(row.name);
  }
  return nullptr;
}

Message unknown_profile(std::string_view name, const Suggestion& suggestion) {
  Message message = Message::of("unknown profile ", Quoted{name});
  if (suggestion.is_near() || find_synonym(name) != nullptr || !is_ascii(name) || is_sysctl(name) ||
      explain_refused_option(name))
    return unknown("profile", name, suggestion);
  for (const Profile& profile : kProfiles)
    message.add(&profile == kProfiles.data() ? "; use one of " : ", ", profile.name);
  return message;
}

Error set_profile(Rule& rule, std::string_view name, std::uint32_t line) {
  Suggestion suggestion(name);
  const Profile* profile = find_named(kProfiles, name, suggestion);
  if (profile == nullptr) {
    if (const Option* option = find_named(kOptions, name, suggestion)) {
      return Message::of(option->name, " needs a value (", option->values, "), as in ", option->name, "=VALUE");
    }
    if (const Alias* alias = find_named(kAliases, name, suggestion)) {
      return Message::of(alias->name, " needs a value, as in ", alias->name, "=VALUE; it means the key ",
                         option_of(alias->key).name);
    }
    if (name.empty() || same_word(name, "profile")) return Message::of("profile needs a value, such as bulk");
    return unknown_profile(name, suggestion);
  }
  if (rule.profile != nullptr) {
    return Message::of("two profiles, '", rule.profile->name, "' and '", profile->name,
                       "'; keep one and add keys to it");
  }
  rule.profile = profile;
  rule.profile_line = line;
  return std::nullopt;
}

Error set_key(Rule& rule, std::string_view name, std::string_view value, std::uint32_t line) {
  if (same_word(name, "profile")) return set_profile(rule, value, line);
  Suggestion suggestion(name);
  const Alias* alias = find_named(kAliases, name, suggestion);
  const Option* option = alias != nullptr ? &option_of(alias->key) : find_named(kOptions, name, suggestion);
  if (option == nullptr) {
    if (same_word(name, "match")) return Message::of("a section stands in brackets: [match host=example.org]");
    for (const std::string_view condition : kConditionNames) {
      if (same_word(name, condition)) {
        return Message::of(condition, " is a condition, not a key; in a file, write [match ", condition, "=...]");
      }
    }
    return unknown("key", name, suggestion.consider("profile"));
  }
  rule.written[index_of(option->key)] = true;
  rule.key_lines[index_of(option->key)] = line;
  Value& place = rule.keys[option->key];
  return alias != nullptr ? parse_alias(*alias, value, place) : parse_value(*option, value, place);
}

/// Removes the next item from a policy string. No item starts with a digit, so "1,5M" stays one bad value.
std::string_view take_item(std::string_view& text) {
  constexpr std::string_view kSeparators = ", \t\r\n";
  std::size_t end = text.find_first_of(kSeparators);
  while (end < text.size() - 1 && text[end] == ',' && is_digit(text[end + 1])) {
    end = text.find_first_of(kSeparators, end + 1);
  }
  const std::string_view item = first(text, end);
  text = skip(text, item.size() + 1);
  return item;
}

/// "MB" in "sndbuf=4 MB"
bool is_unit(std::string_view word) {
  const Word quantity = Word::of('1', word);
  return !word.empty() && !is_digit(word.front()) && (parse_size(quantity) || parse_rate(quantity));
}

/// Text that was copied from a web page brings spaces that only look like spaces.
void blank_invisibles(std::span<char> text) {
  // No-break, thin, zero-width and ideographic spaces, and the byte-order mark, which cat leaves inside a file.
  for (const std::string_view invisible : {"\u00a0", "\u202f", "\u2009", "\u200b", "\u3000", "\ufeff"}) {
    const std::string_view view{text.data(), text.size()};
    for (std::size_t at = view.find(invisible); at != std::string_view::npos; at = view.find(invisible, at)) {
      std::fill_n(&text[at], invisible.size(), ' ');
    }
  }
}

bool has_curly_quote(std::string_view text) {
  constexpr auto kCurly = std::to_array<std::string_view>({"\u2018", "\u2019", "\u201c", "\u201d", "\u201e"});
  return std::ranges::any_of(kCurly,
                             [&](std::string_view quote) { return text.find(quote) != std::string_view::npos; });
}

/// In "nagle=on; tos=none" the second key is not meant as a comment, and must not vanish as one.
bool hides_setting(std::string_view code, std::string_view comment) {
  if (code.empty() || kBlanks.find(code.back()) != std::string_view::npos || !comment.starts_with(';')) return false;
  if (comment.find('=') == std::string_view::npos) return false;
  const std::string_view name = trim(skip(first(comment, comment.find('=')), 1));
  const auto is_named = [name](const auto& row) { return same_word(row.name, name); };
  return same_word(name, "profile") || std::ranges::any_of(kOptions, is_named) ||
         std::ranges::any_of(kAliases, is_named);
}

Message crowded(std::string_view line) {
  return Message::of(Quoted{line}, " is more than one setting; give each its own line");
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = first(text, text.find_first_of("\r\n"));
  text = skip(text, line.size());
  text = skip(text, begins_with(text, "\r\n") ? 2 : 1);
  return line;
}

bool is_binding_key(std::string_view name) {
  return same_word(name, option_of(Key::source).name) || same_word(name, option_of(Key::interface).name);
}

/// The key that a word is a slip or another tool's name for; empty if there is none.
std::string_view key_meant_by(std::string_view word) {
  if (const Synonym* synonym = find_synonym(word)) return synonym->ours;
  Suggestion nearest(word);
  for (const Option& option : kOwnKeys) nearest.consider(option.name);
  for (const Alias& alias : kAliases) {
    if (looks_like_c_name(word)) nearest.consider(alias.name);
  }
  if (!nearest.is_near()) return "";
  const auto* alias = std::ranges::find(kAliases, nearest.best(), &Alias::name);
  return alias != kAliases.end() ? option_of(alias->key).name : nearest.best();
}

/// Without a byte-order mark before it, or a no-break space after it.
std::string_view ascii_part(std::string_view word) {
  const auto is_foreign = [](char letter) { return (letter & 0x80) != 0; };
  while (!word.empty() && is_foreign(word.front())) word.remove_prefix(1);
  return first(word, static_cast<std::size_t>(std::ranges::find_if(word, is_foreign) - word.begin()));
}

/// Whether text with a mistake in it may have been meant to set `source` or `interface`. Another spelling counts only
/// with a value after it, so that a mistyped profile or value does not cost a program its connections.
bool speaks_of_binding(std::string_view text) {
  while (!text.empty()) {
    std::string_view line = take_line(text);
    line = trim(first(line, line.find('#')));
    if (line.starts_with(';')) continue;
    if (line.starts_with('[')) take_until(line, "]");
    while (!line.empty()) {
      for (std::string_view item = trim(take_until(line, ",;")); !item.empty();) {
        const std::string_view word = ascii_part(take_until(item, " \t=\"'"));
        if (is_binding_key(word) || (!item.empty() && is_binding_key(key_meant_by(word)))) return true;
      }
    }
  }
  return false;
}

}  // namespace

Text<319> Place::print() const {
  constexpr std::size_t kLongest = 256;
  Text<319> text;
  if (source.size() > kLongest) text.add("...");
  for (const char letter : skip(source, source.size() - std::min(source.size(), kLongest))) {
    text.add(static_cast<unsigned char>(letter) < 0x20 ? '?' : letter);
  }
  return line == 0 ? text : text.add(':', line);
}

Rule* Policy::add_rule(Place place) {
  Rule* rule = arena_.make<Rule>(1).data();
  if (rule == nullptr || place.source.data() == nullptr) return nullptr;
  rule->place = place;
  (last_ != nullptr ? last_->next : first_) = rule;
  return last_ = rule;
}

Error Policy::add_string(std::string_view text, std::string_view source) {
  Error error = read_string(text, source);
  lost_binding_ |= error && speaks_of_binding(text);
  return error;
}

Error Policy::add_config(std::string_view text, std::string_view path) {
  Error error = read_config(text, path);
  lost_binding_ |= error && speaks_of_binding(text);
  return error;
}

Error Policy::read_string(std::string_view text, std::string_view source) {
  Rule* rule = add_rule({arena_.copy(source)});
  if (rule == nullptr) return located({source}, "out of memory");
  for (text = unquote(trim(text)); !text.empty();) {
    std::string_view item = take_item(text);
    if (item.empty()) continue;
    const bool bare = item.find('=') == std::string_view::npos;
    const std::string_view name = take_until(item, "=");
    if (bare && is_unit(name)) {
      return located({source}, Message::of(Quoted{name}, " stands alone; put no space before a unit, as in sndbuf=4M"));
    }
    if (const Error error = bare ? set_profile(*rule, name, 0) : set_key(*rule, name, unquote(item), 0)) {
      return located({source}, *error);
    }
  }
  return std::nullopt;
}

Error Policy::read_config(std::string_view text, std::string_view path) {
  if (text.size() > kMostConfigBytes) return located({path}, "is larger than 1 MiB, the most that a config may be");
  if (begins_with(text, "\xff\xfe") || begins_with(text, "\xfe\xff") || first(text, 2).find('\0') < 2) {
    return located({path, 1}, "the file is UTF-16 or not text; save it as UTF-8");
  }
  Place place{arena_.copy(path)};
  const std::span<char> copy = arena_.make<char>(text.size());
  if (copy.data() == nullptr || add_rule(place) == nullptr) return located({path}, "out of memory");
  std::ranges::copy(text, copy.begin());
  blank_invisibles(copy);
  for (text = {copy.data(), copy.size()}; !text.empty();) {
    ++place.line;
    if (const Error error = add_config_line(take_line(text), place)) return located(place, *error);
  }
  return std::nullopt;
}

Error Policy::add_config_line(std::string_view line, Place place) {
  if (line.find('\0') != std::string_view::npos) return Message::of("the line holds a NUL byte, so it is not text");
  const std::string_view code = first(line, find_unquoted(line, "#;"));
  if (hides_setting(code, skip(line, code.size()))) return crowded(trim(line));
  line = trim(code);
  if (line.empty()) return std::nullopt;
  if (has_curly_quote(line)) return Message::of(Quoted{line}, " has curly quotes; use straight ones, or none");

  if (!line.starts_with('[')) {
    const std::string_view name = first(line, line.find_first_of("= \t"));
    std::string_view value = trim(skip(line, name.size()));
    if (name.find(',') != std::string_view::npos) return crowded(line);
    if (value.empty()) return set_profile(*last_, unquote(name), place.line);
    if (value.starts_with('=')) value = trim(skip(value, 1));
    if (value.find('=') != std::string_view::npos && !same_word(name, "match")) return crowded(line);
    return set_key(*last_, unquote(name), trim(unquote(value)), place.line);
  }

  if (!line.ends_with(']')) return Message::of("the section ", Quoted{line}, " does not end with ']'");
  std::string_view header = trim(first(skip(line, 1), line.size() - 2));
  const std::string_view kind = take_until(header, kBlanks);
  if (!same_word(kind, "match")) {
    const Word hint = Suggestion(kind).consider("match").hint();
    return Message::of("unknown section ", Quoted{kind}, hint.empty() ? "; write [match host=...]" : hint.view());
  }
  if (++sections_ > kMostSections) return Message::of("more than ", kMostSections, " sections");
  if (add_rule(place) == nullptr) return Message::of("out of memory");
  return parse_conditions(header, arena_, last_->conditions);
}

}  // namespace nagle
