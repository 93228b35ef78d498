// What must hold for any policy, tried on seeded random ones; and that the reference keeps up with the tables.
#include <fnmatch.h>
#include <gmock/gmock.h>

#include <random>

#include "policy/glob.hpp"
#include "policy/policy.hpp"
#include "support/descriptor.hpp"
#include "support/shell.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace nagle {
namespace {

using testing::HasSubstr;

class PolicyProperty : public testing::Test {
 protected:
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }
  std::size_t below(std::size_t count) { return static_cast<std::size_t>(random_() % count); }
  std::string one_of(std::initializer_list<const char*> words) { return words.begin()[below(words.size())]; }

  Value any_value(const Option& option) {
    // Of every magnitude, and often round, so that each unit gets printed.
    const std::int64_t unit = std::array{1, 1000, 1024, 125'000, 1 << 20, 60'000'000}[below(6)];
    const std::int64_t number =
        std::clamp((between(0, option.most) >> below(24)) / unit * unit, option.least, option.most);
    const auto up_to = [this](int most) { return static_cast<int>(between(1, most)); };
    if (below(8) == 0) return {.state = Value::State::keep};
    if (option.key == Key::quickack) return Value::of(1);
    if (option.key == Key::user_timeout) return Value::of(number / 1000 * 1000);
    switch (option.type) {
      case Type::toggle:
      case Type::family:
      case Type::families:
      case Type::integer:
      case Type::mode: return Value::of(between(option.least, option.most));
      case Type::marking: return Value::of(between(0, 63) * 4);
      case Type::algorithm: return Value::named(one_of({"bbr", "cubic", "a_long_own_name"}));
      case Type::address:
        return Value::of(Address::parse(one_of({"10.0.0.9", "2001:db8:1:2:3:4:5:abcd", "::1"})).value_or(Address{}));
      case Type::device: return Value::named(one_of({"wg0", "enP4p65s0.100_a"}));
      case Type::buffer: return Value::of(below(4) == 0 ? kAutotune : number);
      case Type::delay:
      case Type::rate: return Value::of(below(4) == 0 ? kUnlimited : number);
      case Type::keepalive:
        return Value::of(
            Keepalive{below(4) == 0 ? Keepalive::kOwnIdle : up_to(32767), below(4) == 0 ? 0 : up_to(32767), up_to(127)}
                .pack() &
            ((1LL << 16 * below(4)) - 1));
      default: return Value::of(number);
    }
  }

  Settings any_settings() {
    Settings settings{.adaptive = below(4) == 0};
    const std::size_t sparseness = 1 + below(4);
    for (const Option& option : kOptions) {
      if (below(sparseness) == 0) settings[option.key] = any_value(option);
    }
    return settings;
  }

  std::string as_untidy_config(const Settings& settings) {
    const std::string newline = one_of({"\n", "\r\n"});
    std::string text = one_of({"", "\ufeff"}) + (settings.adaptive ? "profile auto" : "profile = off");
    for (const Option& option : kOptions) {
      if (settings[option.key].state == Value::State::unset) continue;
      const std::string quote = one_of({"", "'", "\""});
      std::string line(option.name);
      if (below(2) == 0) std::ranges::replace(line, '_', '-');
      line.append(one_of({"=", " = ", " ", "\t"})).append(quote);
      const std::size_t value_start = line.size();
      line.append(print_value(option, settings[option.key])).append(quote);
      // A device's name is the one thing whose case counts.
      for (char& letter : std::span(line).first(option.type == Type::device ? value_start : line.size())) {
        letter = static_cast<char>(below(2) == 0 ? std::toupper(letter) : letter);
      }
      text.append(newline).append(one_of({"", "  ", "\t"})).append(line);
      text.append(one_of({"", " ", " # it's", "; \u00e9", "\t; mark=1"}));
    }
    return text;
  }

 private:
  std::mt19937_64 random_{20240229};
};

TEST_F(PolicyProperty, PrintingThenParsingGivesTheSettingsBack) {
  for (int round = 0; round < 3000; ++round) {
    const Settings settings = any_settings();
    const PolicyText printed = print_settings(settings);
    Policy policy;
    ASSERT_EQ(policy.add_string(printed, "-p").value_or(Message{}).view(), "") << printed.view();
    ASSERT_EQ(policy.resolve({}).settings, settings) << printed.view();
  }
}

TEST_F(PolicyProperty, AnUntidyFileMeansWhatATidyOneDoes) {
  for (int round = 0; round < 2000; ++round) {
    const Settings settings = any_settings();
    const std::string text = as_untidy_config(settings);
    Policy policy;
    ASSERT_EQ(policy.add_config(text, "f").value_or(Message{}).view(), "") << text;
    ASSERT_EQ(policy.resolve({}).settings, settings) << text;
  }
}

TEST_F(PolicyProperty, GlobsAgreeWithFnmatch) {
  for (int round = 0; round < 30'000; ++round) {
    std::string pattern;
    std::string text;
    for (std::size_t left = below(6); left > 0; --left) {
      pattern += one_of({"a", "B", ".", "*", "*", "?", "[ab]", "[!a]", "[b-c]", "[]a]", "[!]]", "[*]"});
    }
    for (std::size_t left = below(6); left > 0; --left) text += one_of({"a", "A", "b", "c", ".", "]"});
    const bool matches = fnmatch(pattern.c_str(), text.c_str(), FNM_CASEFOLD) == 0;
    ASSERT_EQ(glob_matches(pattern, text), matches) << pattern << " on " << text;
    ASSERT_TRUE(!matches || LetterPairs::of_text(text).includes(LetterPairs::of_pattern(pattern)))
        << pattern << " on " << text;
  }
}

TEST_F(PolicyProperty, DamagedFilesKeepThePromisesThatTheFuzzerChecks) {
  const std::string seed = read_file(test::source_path("tests/fuzz/seeds/sections.conf"));
  for (int round = 0; round < 2000; ++round) {
    std::string text = seed;
    for (std::size_t left = 1 + below(3); left > 0; --left) {
      text.replace(below(text.size()), below(3), below(2), static_cast<char>(below(256)));
    }
    ASSERT_EQ(LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(text.data()), text.size()), 0);
  }
}

TEST(PolicyReference, HasARowForEveryKeyProfileAndCondition) {
  const std::string reference = read_file(test::source_path("docs/policy.md"));
  const auto row = [](std::string_view name) { return "\n| `" + std::string(name) + "` | "; };
  for (const Option& option : kOptions) EXPECT_THAT(reference, HasSubstr(row(option.name)));
  for (const std::string_view condition : kConditionNames) EXPECT_THAT(reference, HasSubstr(row(condition)));
  for (const Profile& profile : kProfiles) {
    const std::string keys = print_settings(profile.settings).c_str();
    EXPECT_THAT(reference, HasSubstr(row(profile.name) + (keys == profile.name ? "" : '`' + keys + '`')));
  }
}

}  // namespace
}  // namespace nagle
