#include "commands/voice.hpp"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>

#include "policy/layers.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

/// Those that a connection of this program, or of the ssh that it may start, could get.
std::vector<std::string> limits_in(const Policy& policy, std::string_view program) {
  std::vector<std::string> items;
  for (const std::string_view name : {base_name(program), std::string_view("ssh")}) {
    const Settings settings = policy.resolve({.program = name, .invoked_as = name}).settings;
    for (const Key key : {Key::max_rate, Key::upload, Key::download, Key::max_delay}) {
      const Option& option = option_of(key);
      if (settings.limits(key))
        add_once(items, fmt::format("{}={}", option.name, print_value(option, settings[key]).view()));
    }
  }
  return items;
}

/// To wait for a stderr that is full would hold up the command's signals.
void warn_if_there_is_room(std::string_view text) {
  pollfd room{STDERR_FILENO, POLLOUT, 0};
  if (poll(&room, 1, 200) > 0) warn(printable(text));
}

}  // namespace

Voice::Voice(const SuperviseOptions& options, const Policy& policy) : options_(options) {
  // A stderr that is a TCP socket is the command's own connection.
  if (fcntl(STDERR_FILENO, F_GETFD) < 0 || read_counters(STDERR_FILENO)) return;
  may_lose_json_ = !options.json.empty() || !options.json_append.empty();
  // No connection leaves by the wrong way in silence.
  for (const Rule* rule = policy.first_rule(); rule != nullptr; rule = rule->next) {
    if (rule->keys.binds()) asked_.insert({Key::source, Key::interface});
  }
  // Nor is one cut in silence.
  if (policy.written()[index_of(Key::idle_timeout)]) asked_.insert(Key::idle_timeout);
  if (options.quiet) return;
  talks_ = options.verbose || isatty(STDERR_FILENO) != 0;
  has_terminal_ = isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
  limits_ = limits_in(policy, options.command.front());
  for (const std::string& layer : options.policy.policies) {
    Policy alone;
    if (layer.empty() || alone.add_string(layer, "-p")) continue;
    const Settings settings = alone.resolve({}).settings;
    for (const Option& option : kOptions) {
      if (settings[option.key].is_set()) asked_.insert(option.key);
    }
  }
}

void Voice::announce(EnvironmentChanges& environment) const {
  if (talks_) return;
  std::string keys = ",";
  for (const Key key : asked_) keys.append(option_of(key).name) += ',';
  environment[kWarningsVariable] = keys;
}

void Voice::say(const Note& note) const {
  const bool was_asked = note.key ? asked_.contains(*note.key) || note.key == Key::idle_timeout
                                  : note.concerns_all_keys && !asked_.empty();
  if (talks_ || was_asked) warn_if_there_is_room(note.text);
}

void Voice::warn_of_escape(const std::optional<Delegate>& delegate) {
  // A limit on the connection to a tunnel holds the tunnel's too.
  if (!delegate || !delegate->has_moved_much() || delegate->over_tcp || limits_.empty()) return;
  const std::string limits = join(std::exchange(limits_, {}), ",");
  warn_if_there_is_room(fmt::format("{} does not hold what {} (pid {}) moves for the command. {}", limits,
                                    delegate->process.name, delegate->process.pid,
                                    remedy_for(*delegate, {limits}).sentence()));
}

void Voice::watch_terminal() {
  if (!has_terminal_) return;
  termios modes{};
  ++looks_;
  // A shell's own editing of its line does not count, for a command in the background.
  if (tcgetattr(STDERR_FILENO, &modes) == 0 && (modes.c_lflag & ICANON) == 0 && tcgetpgrp(STDERR_FILENO) == getpgrp())
    ++looks_at_typing_;
}

bool Voice::tells_of(const RunSummary& summary) const {
  if (!talks_ || options_.verbose) return talks_;
  // A policy never does nothing silently.
  if (summary.totals.connections == 0 && !asked_.empty()) return true;
  return was_slow(summary, /*interactive=*/looks_at_typing_ > looks_ / 10);
}

}  // namespace nagle
