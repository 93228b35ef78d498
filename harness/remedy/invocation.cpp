#include "remedy/invocation.hpp"

#include <unistd.h>

#include <utility>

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

/// Of a long list it keeps the start, and the later options with their values.
std::vector<std::string> arguments_in(std::string_view line) {
  constexpr std::size_t kMostOperands = 200;
  constexpr std::string_view kSeparator("\0", 1);
  std::vector<std::string> arguments;
  for (std::string_view previous = take_until(line, kSeparator); !line.empty();) {
    const std::string_view word = take_until(line, kSeparator);
    if (arguments.size() < kMostOperands || word.starts_with('-') || previous.starts_with('-'))
      arguments.emplace_back(word);
    previous = word;
  }
  return arguments;
}

}  // namespace

void drop_remote_command(std::vector<std::string>& arguments) {
  constexpr std::string_view kLettersWithAValue = "BbcDEeFIiJLlmOoPpQRSWw";
  bool has_destination = false;
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const std::string& word = arguments[at];
    if (!word.starts_with('-') && std::exchange(has_destination, true)) return arguments.resize(at);
    if (word.starts_with('-') && word.find_first_of(kLettersWithAValue) == word.size() - 1) ++at;
  }
}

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
  Lineage lineage;
  for (; pid > 1 && pid != getpid() && lineage.size() < kMostGenerations; pid = parent_of(pid)) {
    const std::string line = read_proc(fmt::format("/proc/{}/cmdline", pid));
    if (line.empty()) break;
    Invocation& program = lineage.emplace_back(Invocation{name_of_process(pid)});
    program.compresses = is_ssh(program.name) && reads_and_writes_unlike_amounts(pid);
    program.arguments = arguments_in(line);
    if (program.name == "ssh") drop_remote_command(program.arguments);
  }
  return lineage;
}

}  // namespace nagle
