#include "remedy/invocation.hpp"

#include <unistd.h>

#include "diagnose/diagnose.hpp"
#include "support/format.hpp"
#include "support/procfs.hpp"
#include "sys/text.hpp"

namespace nagle {
namespace {

bool is_letter(std::string_view option) { return option.size() == 2 && option.front() == '-'; }

bool is_among_letters(char letter, std::string_view word) {
  const auto is_flag = [](char each) { return std::isalnum(static_cast<unsigned char>(each)) != 0; };
  return word.starts_with('-') && std::ranges::all_of(skip(word, 1), is_flag) && word.find(letter) != word.npos;
}

/// What follows `option` in the same word, as in --jobs=4 and -j4.
std::optional<std::string_view> joined_value(std::string_view option, std::string_view word) {
  if (!word.starts_with(option) || word.size() == option.size()) return std::nullopt;
  if (is_letter(option)) return skip(word, 2);
  return word[option.size()] == '=' ? std::optional(skip(word, option.size() + 1)) : std::nullopt;
}

bool reads_and_writes_unlike_amounts(pid_t pid) {
  constexpr double kAfterLogin = 256 * 1024;
  const std::string counters = read_proc(fmt::format("/proc/{}/io", pid));
  const auto read = static_cast<double>(number_in(counters, 1));
  const auto written = static_cast<double>(number_in(skip(counters, counters.find('\n') + 1), 1));
  // It reads ahead by as much as its window and its socket's buffer hold.
  return written > 1.3 * read + kAfterLogin || read > 1.3 * written + kSshWindow + kAfterLogin;
}

}  // namespace

bool Invocation::has(std::initializer_list<std::string_view> options) const {
  return std::ranges::any_of(options, [this](std::string_view option) {
    return std::ranges::any_of(arguments, [option](std::string_view word) {
      return word == option ||
             (is_letter(option) ? is_among_letters(option.back(), word) : joined_value(option, word).has_value());
    });
  });
}

std::string_view Invocation::value_of(std::initializer_list<std::string_view> options) const {
  std::string_view value;
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    for (const std::string_view option : options) {
      if (arguments[at] == option && at + 1 < arguments.size()) value = arguments[at + 1];
      value = joined_value(option, arguments[at]).value_or(value);
    }
  }
  return value;
}

Lineage lineage_of(pid_t pid) {
  constexpr std::size_t kMostGenerations = 6;
  constexpr std::size_t kMostArguments = 200;
  Lineage lineage;
  for (; pid > 1 && pid != getpid() && lineage.size() < kMostGenerations; pid = parent_of(pid)) {
    const std::string line = read_proc(fmt::format("/proc/{}/cmdline", pid));
    if (line.empty()) break;
    Invocation& program = lineage.emplace_back(Invocation{name_of_process(pid)});
    program.compresses = is_ssh(program.name) && reads_and_writes_unlike_amounts(pid);
    constexpr std::string_view kSeparator("\0", 1);
    std::string_view words = line;
    for (take_until(words, kSeparator); !words.empty() && program.arguments.size() < kMostArguments;)
      program.arguments.emplace_back(take_until(words, kSeparator));
  }
  return lineage;
}

}  // namespace nagle
