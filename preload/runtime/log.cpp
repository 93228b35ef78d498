#include "runtime/log.hpp"

#include <unistd.h>

#include "policy/values.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "sys/first_times.hpp"
#include "sys/kernel.hpp"

namespace nagle::log {
namespace {

constinit FirstTimes<static_cast<std::size_t>(Problem::count)> warned;

bool is_first(Problem problem) { return warned.is_first(static_cast<std::size_t>(problem)); }

void write_line(int fd, std::string_view text) {
  // Under inetd, stderr is the connection itself.
  if (kind_of(fd) == FileKind::tcp) return;
  auto line = Text<767>::of("libnagle: ", first(process::start().program, 64), '[', process::id(), "]: ", text);
  // Names come from the host and from the network: none may forge a line or drive the terminal.
  std::array<char, 768> bytes{};
  const auto printable = [](char letter) { return (letter & 0xe0) == 0 || letter == 0x7f ? '?' : letter; };
  *std::ranges::transform(line.view(), bytes.begin(), printable).out = '\n';
  write_harmlessly(fd, {bytes.data(), line.view().size() + 1});
}

bool is_stderr() { return process::start().log == "stderr"; }

bool is_wanted(Problem problem) {
  const std::string_view keys = process::start().warnings;
  if (keys.empty() || problem >= Problem::bad_policy) return true;
  const Key key = problem == Problem::no_thread ? Key::coalesce : static_cast<Key>(problem);
  return keys.find(Word::of(',', option_of(key).name, ',').view()) != std::string_view::npos;
}

}  // namespace

bool enabled() { return !process::start().log.empty(); }

void note(std::string_view text) {
  if (!enabled()) return;
  if (is_stderr()) return write_line(STDERR_FILENO, text);
  const std::string_view path = process::start().log;
  if (parse_switch(process::start().log_as_given) && is_first(Problem::odd_log)) {
    write_line(STDERR_FILENO, Message::of(kLogVariable, " is not a switch: the log goes to the file ", Quoted{path},
                                          ". Set it to stderr to see the log, or unset it for none."));
  }
  const kernel::File file(path.data(), O_WRONLY | O_APPEND | O_CREAT);
  if (file) return write_line(file.fd(), text);
  if (is_first(Problem::no_log)) {
    write_line(STDERR_FILENO,
               Message::of(kLogVariable, ": cannot write to ", Quoted{path}, ": ", kernel::describe(file.error())));
  }
}

void warn(Problem problem, std::string_view text) {
  if (is_first(problem) && !is_stderr() && is_wanted(problem)) write_line(STDERR_FILENO, text);
  note(text);
}

}  // namespace nagle::log
