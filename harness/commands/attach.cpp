// nagle attach: applies a policy to the live connections of a process tree.
#include <algorithm>
#include <set>
#include <thread>

#include "commands/commands.hpp"
#include "diagnose/diagnose.hpp"
#include "inspect/borrow.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

using Clock = std::chrono::steady_clock;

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

std::vector<Diagnosis> watch(const std::vector<BorrowedConnection>& connections) {
  std::vector<Evidence> evidence;
  std::vector<std::chrono::duration<double>> cpu;
  const auto start = Clock::now();
  for (const BorrowedConnection& connection : connections) {
    const auto read = [&connection](Key key) { return read_option(connection.socket.get(), option_of(key)); };
    evidence.push_back({.earlier = connection.info(),
                        .ssh = is_ssh(connection.owner.name),
                        .congestion = read(Key::congestion).name.data(),
                        .tos = static_cast<int>(read(Key::tos).number),
                        .send_buffer_fixed = read(Key::sndbuf).number != kAutotune});
    cpu.push_back(cpu_demand(connection.owner.pid));
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  const std::chrono::duration<double> period = Clock::now() - start;
  std::vector<Diagnosis> diagnoses;
  for (std::size_t at = 0; at < connections.size(); ++at) {
    evidence[at].info = connections[at].info();
    evidence[at].period = period;
    evidence[at].cpu_share = (cpu_demand(connections[at].owner.pid) - cpu[at]) / period;
    diagnoses.push_back(diagnose(evidence[at]));
  }
  return diagnoses;
}

/// What `auto` comes to for one connection. Keys that the user gave win, as they do in the library.
Settings with_cure(Settings settings, const Diagnosis& diagnosis, const Value& marking) {
  Settings cure = diagnosis.cure.empty() ? Settings{} : parse_alone(diagnosis.cure);
  if (marks_as_bulk(static_cast<int>(marking.number))) cure[Key::tos] = Value::of(0);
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
  std::vector<std::vector<std::string>> rows{{"", "key", "before", "after"}};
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
  const std::vector<BorrowedConnection> connections = borrow_connections(tree);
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

  const std::vector<Diagnosis> diagnoses = settings.adaptive ? watch(connections) : std::vector<Diagnosis>{};
  std::set<std::string> shortfalls;
  for (std::size_t at = 0; at < connections.size(); ++at) {
    const auto& [owner, socket, local, peer] = connections[at];
    fmt::print("{} (pid {}), {} to {}\n", printable(owner.name), owner.pid, local.print().view(), peer.print().view());
    if (settings.adaptive) fmt::print("  {}\n", explain(diagnoses[at]));
    const Value marking = read_option(socket.get(), option_of(Key::tos));
    apply(socket.get(), settings.adaptive ? with_cure(settings, diagnoses[at], marking) : settings, shortfalls);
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
