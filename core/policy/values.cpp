#include "policy/values.hpp"

#include <span>

namespace nagle {
namespace {

using Number = Parsed<std::int64_t>;

struct Unit {
  std::string_view name;
  std::int64_t factor;
};

constexpr std::int64_t kKi = 1024;
constexpr std::int64_t kMi = kKi * kKi;
constexpr std::int64_t kGi = kMi * kKi;
constexpr std::int64_t kKilo = 1000;
constexpr std::int64_t kMega = kKilo * kKilo;
constexpr std::int64_t kGiga = kMega * kKilo;

// Largest first: printing takes the first unit that divides the value.
constexpr auto kSizeUnits = std::to_array<Unit>({{"G", kGi},
                                                 {"GB", kGi},
                                                 {"GiB", kGi},
                                                 {"M", kMi},
                                                 {"MB", kMi},
                                                 {"MiB", kMi},
                                                 {"K", kKi},
                                                 {"KB", kKi},
                                                 {"KiB", kKi},
                                                 {"", 1},
                                                 {"B", 1}});
constexpr auto kBitUnits = std::to_array<Unit>({{"Gbit", kGiga}, {"Mbit", kMega}, {"kbit", kKilo}, {"bit", 1}});
constexpr auto kByteUnits = std::to_array<Unit>(
    {{"GB", kGiga}, {"MB", kMega}, {"kB", kKilo}, {"B", 1}, {"GiB", kGi}, {"MiB", kMi}, {"KiB", kKi}});
constexpr auto kTimeUnits = std::to_array<Unit>({{"h", 3600 * kMega},
                                                 {"min", 60 * kMega},
                                                 {"m", 60 * kMega},
                                                 {"s", kMega},
                                                 {"sec", kMega},
                                                 {"ms", kKilo},
                                                 {"us", 1},
                                                 {"\u00b5s", 1}});

constexpr std::string_view kTooLarge = "is too large";

/// "1.5 M" is the digits "1.5" and the unit "M".
struct Quantity {
  std::string_view digits;
  std::string_view unit;

  explicit Quantity(std::string_view text)
      : digits(first(text, text.find_first_not_of("0123456789.,"))), unit(trim(skip(text, digits.size()))) {}
};

Number scale(std::string_view digits, std::int64_t factor, std::string_view malformed) {
  if (digits.find(',') != std::string_view::npos) {
    return {.error = "has a comma, which could mark decimals or thousands; write 1.5 or 1500"};
  }
  const std::string_view whole = take_until(digits, ".");
  if ((whole.empty() && digits.empty()) || digits.find('.') != std::string_view::npos) return {.error = malformed};

  if (factor == 1 && digits.size() == 3) return {.error = "has a point that could mark thousands; leave it out"};

  std::int64_t fraction = 0;
  for (; !digits.empty(); digits.remove_suffix(1)) {
    const std::int64_t tenfold = fraction + (digits.back() - '0') * factor;
    if (factor == 1 && tenfold != 0) return {.error = "must be a whole number in that unit"};
    fraction = tenfold / 10;
  }
  std::int64_t value = 0;
  if ((!whole.empty() && std::from_chars(whole.begin(), whole.end(), value).ec != std::errc{}) ||
      __builtin_mul_overflow(value, factor, &value) || __builtin_add_overflow(value, fraction, &value)) {
    return {.error = kTooLarge};
  }
  return {value};
}

const Unit* find_unit(std::span<const Unit> units, std::string_view name) {
  const auto found = std::ranges::find_if(units, [&](const Unit& unit) { return same_word(unit.name, name); });
  return found == units.end() ? nullptr : &*found;
}

Word print_in(std::span<const Unit> units, std::int64_t value) {
  if (value == 0) return Word::of('0');
  const Unit& unit = *std::ranges::find_if(units, [&](const Unit& each) { return value % each.factor == 0; });
  return Word::of(value / unit.factor, unit.name);
}

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (text.size() < suffix.size() || !same_word(skip(text, text.size() - suffix.size()), suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

}  // namespace

Number parse_number(std::string_view text) {
  const bool hex = same_word(first(text, 2), "0x");
  if (hex) text = skip(text, 2);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, hex ? 16 : 10);
  if (error == std::errc::result_out_of_range) return {.error = kTooLarge};
  if (error != std::errc{} || end != text.end() || text.front() == '-') return {.error = "is not a whole number"};
  return {value};
}

Number parse_size(std::string_view text) {
  constexpr std::string_view kMalformed = "is not a size such as 4096, 64K or 4M";
  const Quantity quantity(text);
  const Unit* unit = find_unit(kSizeUnits, quantity.unit);
  return unit != nullptr ? scale(quantity.digits, unit->factor, kMalformed) : Number{.error = kMalformed};
}

Number parse_rate(std::string_view text) {
  constexpr std::string_view kMalformed = "is not a rate such as 20Mbit or 2MB/s";
  constexpr std::string_view kAmbiguous = "could mean bits or bytes; write it like 20Mbit or 2MB/s";
  Quantity quantity(text);
  if (quantity.digits.empty()) return {.error = kMalformed};
  if (quantity.unit.empty()) return {.error = "has no unit; write it like 20Mbit or 2MB/s"};
  const bool per_second = remove_suffix(quantity.unit, "/s");
  if (const Unit* unit = find_unit(kBitUnits, quantity.unit)) {
    const Number bits = scale(quantity.digits, unit->factor, kMalformed);
    return {bits.value / 8, bits.error};
  }
  const Unit* unit = find_unit(kByteUnits, quantity.unit);
  if (unit != nullptr && per_second && quantity.unit.back() == 'B') {
    const Number bytes = scale(quantity.digits, unit->factor, kMalformed);
    return bytes.value > INT64_MAX / 8 ? Number{.error = kTooLarge} : bytes;
  }
  remove_suffix(quantity.unit, "ps");
  return {.error = find_unit(kSizeUnits, quantity.unit) != nullptr ? kAmbiguous : kMalformed};
}

Parsed<std::chrono::microseconds> parse_duration(std::string_view text) {
  constexpr std::string_view kMalformed = "is not a duration such as 200us, 5ms or 30s";
  if (text == "0") return {};
  const Quantity quantity(text);
  if (quantity.unit.empty() && !text.empty()) return {.error = "has no unit; write it like 200us, 5ms or 30s"};
  const Unit* unit = find_unit(kTimeUnits, quantity.unit);
  if (unit == nullptr) return {.error = kMalformed};
  const Number count = scale(quantity.digits, unit->factor, kMalformed);
  return {std::chrono::microseconds{count.value}, count.error};
}

Parsed<bool> parse_switch(std::string_view text) {
  for (const std::string_view word : {"on", "yes", "true", "1"}) {
    if (same_word(text, word)) return {true};
  }
  for (const std::string_view word : {"off", "no", "false", "0"}) {
    if (same_word(text, word)) return {false};
  }
  return {.error = "is neither on nor off"};
}

Word print_size(std::int64_t bytes) { return print_in(kSizeUnits, bytes); }

Word print_rate(std::int64_t bytes_per_second) {
  return bytes_per_second > INT64_MAX / 8 ? Word::of(bytes_per_second, "B/s")
                                          : print_in(kBitUnits, bytes_per_second * 8);
}

Word print_duration(std::chrono::microseconds duration) { return print_in(kTimeUnits, duration.count()); }

}  // namespace nagle
