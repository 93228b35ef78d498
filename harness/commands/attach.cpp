// nagle attach: applies a policy to the live connections of a process tree.
#include <map>
#include <thread>

#include "commands/commands.hpp"
#include "control/auto.hpp"
#include "monitor/monitor.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

constexpr auto kWatchFor = 500ms;
constexpr auto kSampleEvery = 20ms;
constexpr auto kLongestTrial = 10s;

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

/// Changes the connections that the process tree had at the start, and remembers each option's value before and after.
class Attachment {
 public:
  Attachment(const Settings& settings, pid_t root)
      : settings_(settings), monitor_(root), found_(monitor_.borrow_each()) {}

  [[nodiscard]] bool empty() const { return found_.empty(); }
  /// What the kernel refused or clamped.
  [[nodiscard]] const std::vector<std::string>& shortfalls() const { return shortfalls_; }

  void apply() {
    for (const Connection& connection : found_) records_[connection.cookie];
    // The explanation is of the connection as it was, so it comes before the first change.
    if (settings_.adaptive) std::this_thread::sleep_for(kWatchFor);
    for (Connection& connection : settings_.adaptive ? monitor_.poll() : found_) {
      if (!records_.contains(connection.cookie)) continue;
      records_[connection.cookie].diagnosis = diagnose(connection.evidence());
      for (const Option& option : kOptions) {
        if (applies(option, settings_)) change(connection, option, settings_[option.key]);
      }
    }
    const auto start = Clock::now();
    while (settings_.adaptive && Clock::now() < start + (advance_controllers() ? kLongestTrial : kWatchFor)) {
      std::this_thread::sleep_for(kSampleEvery);
      throw_if_interrupted();
    }
  }

  void print() {
    for (const Connection& connection : found_) {
      const Record& record = records_[connection.cookie];
      fmt::print("{} (pid {}), {} to {}\n", printable(connection.owner->name), connection.owner->pid,
                 connection.local.print().view(), connection.peer.print().view());
      if (settings_.adaptive) fmt::print("  {}\n", explain(record.diagnosis));
      Rows rows{{"", "key", "before", "after"}};
      for (const auto& [key, values] : record.changes) {
        const Option& option = option_of(key);
        const auto shown = [&](const Value& value) {
          return value.is_set() ? print_value(option, value) : Word::of('?');
        };
        rows.push_back({"", std::string(option.name), shown(values.before).c_str(), shown(values.after).c_str()});
      }
      fmt::print("{}\n", rows.size() > 1 ? format_table(rows, "llll") : "  nothing to change\n");
    }
  }

 private:
  struct Change {
    Value before;
    Value after;
  };
  struct Record {
    Diagnosis diagnosis;
    AutoController controller;
    std::map<Key, Change> changes;
  };

  /// An unset value puts back what the program had.
  void change(Connection& connection, const Option& option, const Value& value) {
    monitor_.with_socket(connection, [&](int fd) {
      auto& changes = records_[connection.cookie].changes;
      auto& [before, after] = changes.try_emplace(option.key, Change{read_option(fd, option), {}}).first->second;
      const Value& wanted = value.is_set() ? value : before;
      const Outcome outcome = apply_option(fd, option, wanted);
      after = outcome.granted;
      if (const auto shortfall = explain_shortfall(option, wanted, outcome)) add_once(shortfalls_, shortfall->c_str());
    });
  }

  /// Gives each controller a sample. Keys that the user gave win, as in the library. Returns whether a trial is on.
  bool advance_controllers() {
    bool in_trial = false;
    for (Connection& connection : monitor_.poll()) {
      if (!records_.contains(connection.cookie)) continue;
      AutoController& controller = records_[connection.cookie].controller;
      const Sample sample = connection.last.sample;  // a copy, since a change updates the connection
      controller.advance(sample, nullptr, [&](const Decision& decision) {
        if (settings_[decision.key].state != Value::State::unset) return;
        change(connection, option_of(decision.key), decision.value);
      });
      in_trial = in_trial || controller.in_trial();
    }
    return in_trial;
  }

  const Settings& settings_;
  Monitor monitor_;
  std::vector<Connection> found_;
  std::map<std::uint64_t, Record> records_;  ///< by cookie
  std::vector<std::string> shortfalls_;
};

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
  Attachment attachment(settings, options.pid);
  if (attachment.empty()) {
    throw Failure(
        fmt::format("{} (pid {}) and its descendants have no TCP connection; `nagle status` shows who has "
                    "(under ssh's ControlMaster it is the master process)",
                    tree.front().name, options.pid));
  }
  if (!settings.adaptive && std::ranges::none_of(kOptions, can_apply)) {
    print_limits(settings);
    throw Failure("no key of this policy can work from outside, so nothing was changed");
  }

  catch_interrupts();
  try {
    attachment.apply();
  } catch (...) {
    attachment.print();  // the user needs the values from before to undo what was done
    throw;
  }
  attachment.print();
  print_limits(settings);
  if (settings.adaptive) {
    fmt::print("auto cannot keep adapting from outside: it applied once what each connection called for just now.\n");
  }
  fmt::print("Connections that are opened later are not affected.\n");
  for (const std::string& shortfall : attachment.shortfalls()) warn(shortfall);
  return attachment.shortfalls().empty() ? 0 : 1;
}

}  // namespace nagle
