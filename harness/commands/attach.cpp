// nagle attach: applies a policy to the live connections of a process tree.
#include <algorithm>
#include <set>
#include <thread>

#include "commands/commands.hpp"
#include "monitor/monitor.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

/// Why a key can do nothing from outside; empty if it can.
std::string_view obstacle_to(const Option& option) {
  if (option.timing == Timing::library) return "it needs the library inside the program";
  if (option.timing == Timing::every_read) return "the kernel clears it, and only the library can set it again";
  if (option.key == Key::mss) return "it was fixed at the handshake";
  return "";
}

bool applies(const Option& option, const Settings& settings) {
  return settings[option.key].is_set() && obstacle_to(option).empty();
}

/// What `auto` comes to for one connection. Keys that the user gave win, as they do in the library.
Settings with_cure(Settings settings, const Diagnosis& diagnosis, int tos) {
  Settings cure = diagnosis.cure.empty() ? Settings{} : parse_alone(diagnosis.cure);
  if (marks_as_bulk(tos)) cure[Key::tos] = Value::of(0);
  for (const Option& option : kOptions) {
    if (settings[option.key].state == Value::State::unset) settings[option.key] = cure[option.key];
  }
  return settings;
}

std::string shown(const Option& option, const Value& value) {
  return value.is_set() ? print_value(option, value).c_str() : "?";
}

/// Prints each option before and after, and adds what the kernel would not grant to `shortfalls`.
void apply(int socket, const Settings& settings, std::set<std::string>& shortfalls) {
  Rows rows{{"", "key", "before", "after"}};
  for (const Option& option : kOptions) {
    if (!applies(option, settings)) continue;
    const Value before = read_option(socket, option);
    const Outcome outcome = apply_option(socket, option, settings[option.key]);
    rows.push_back({"", std::string(option.name), shown(option, before), shown(option, outcome.granted)});
    if (const auto shortfall = explain_shortfall(option, settings[option.key], outcome)) {
      shortfalls.insert(shortfall->c_str());
    }
  }
  fmt::print("{}", rows.size() > 1 ? format_table(rows, "llll") : "  nothing to change\n");
}

void print_limits(const Settings& settings) {
  for (const Option& option : kOptions) {
    if (settings[option.key].is_set() && !applies(option, settings)) {
      fmt::print("{} was not applied: {}. Start the program under `nagle run` for that.\n", option.name,
                 obstacle_to(option));
    }
  }
  if (settings[Key::rcvbuf].is_set()) {
    fmt::print("rcvbuf may come too late for its full effect: the window scale was fixed at the handshake.\n");
  }
}

}  // namespace

int attach_command(const AttachOptions& options) {
  const Settings settings = parse_alone(options.policies);
  const auto is_set = [&settings](const Option& option) { return settings[option.key].is_set(); };
  const auto can_apply = [&settings](const Option& option) { return applies(option, settings); };
  if (!settings.adaptive && std::ranges::none_of(kOptions, is_set)) {
    throw WrongCall("-p: this policy sets nothing; to undo an attach, give the values that it showed as 'before'");
  }

  const std::vector<Process> tree = process_tree(options.pid);
  if (tree.empty()) throw Failure(fmt::format("there is no process {}", options.pid));
  Monitor monitor(options.pid);
  std::vector<Connection>& connections = monitor.borrow_each();
  if (connections.empty()) {
    throw Failure(
        fmt::format("{} (pid {}) and its descendants have no TCP connection; `nagle status` shows who has "
                    "(under ssh's ControlMaster it is the master process)",
                    tree.front().name, options.pid));
  }
  if (!settings.adaptive && std::ranges::none_of(kOptions, can_apply)) {
    print_limits(settings);
    throw Failure("no key of this policy can work from outside, so nothing was changed");
  }

  if (settings.adaptive) {
    std::this_thread::sleep_for(500ms);
    monitor.poll();
  }
  std::set<std::string> shortfalls;
  for (Connection& connection : connections) {
    fmt::print("{} (pid {}), {} to {}\n", printable(connection.owner->name), connection.owner->pid,
               connection.local.print().view(), connection.peer.print().view());
    const Diagnosis diagnosis = diagnose(connection.evidence());
    if (settings.adaptive) fmt::print("  {}\n", explain(diagnosis));
    const Settings wanted = settings.adaptive ? with_cure(settings, diagnosis, connection.last.sample.tos) : settings;
    monitor.with_socket(connection, [&](int socket) { apply(socket, wanted, shortfalls); });
    fmt::print("\n");
  }

  print_limits(settings);
  if (settings.adaptive) {
    fmt::print("auto cannot keep adapting from outside: it applied once what each connection called for just now.\n");
  }
  fmt::print("Connections that are opened later are not affected.\n");
  std::fflush(stdout);
  for (const std::string& shortfall : shortfalls) warn(shortfall);
  return shortfalls.empty() ? 0 : 1;
}

}  // namespace nagle
