// nagle attach: applies a policy to the live connections of a process tree, once or for as long as it runs.
#include <map>
#include <thread>

#include "commands/commands.hpp"
#include "diagnose/judge.hpp"
#include "launch/binding.hpp"
#include "monitor/borrow.hpp"
#include "monitor/monitor.hpp"
#include "supervise/supervisor.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/process.hpp"

namespace nagle {
namespace {

/// `auto`'s evidence comes in round trips, so these times are longer on a distant path.
constexpr auto kWatchFor = 500ms;
constexpr int kRoundTripsToWatch = 6;
constexpr auto kSampleEvery = 20ms;
constexpr auto kLongestTrial = 10s;
constexpr int kRoundTripsOfTrial = 150;

void print_limits(const Settings& settings) {
  for (const Option& option : kOptions) {
    if (!settings[option.key].is_set() || works_from_outside(option, settings)) continue;
    if (is_steered(option.key)) {
      fmt::print("{} was not applied: it has to be steered all the time. Use `nagle attach --follow` for that.\n",
                 option.name);
    } else {
      fmt::print("{} was not applied: {}. Start the program under `nagle run` for that.\n", option.name,
                 obstacle_from_outside(option));
    }
  }
  if (settings[Key::rcvbuf].is_set()) {
    fmt::print("rcvbuf may come too late for its full effect: the window scale was fixed at the handshake.\n");
  }
}

/// Changes the connections that the process tree had at the start, and remembers each option's value before and after.
class Attachment {
 public:
  Attachment(const Settings& settings, pid_t root) : settings_(settings), monitor_(root) {
    for (const Connection& connection : monitor_.poll()) {
      if (!connection.owner || connection.owner->pid == getpid()) continue;
      check_reach(*connection.owner);
      found_.push_back(connection);
      records_.emplace(connection.cookie, Record{OutsideDriver(settings, access_)});
    }
    const std::vector<Process>& unreadable = monitor_.registry().finder().unreadable();
    if (!unreadable.empty()) throw Unreachable(unreadable.front(), EACCES);
    if (!monitor_.out_of_sight().empty()) throw Failure(explain_other_network(monitor_.out_of_sight().begin()->second));
  }

  [[nodiscard]] bool empty() const { return found_.empty(); }
  /// What the kernel refused or clamped.
  [[nodiscard]] const std::vector<std::string>& shortfalls() const { return shortfalls_; }

  void apply() {
    // The explanation is of the connection as it was, so it comes before the first change.
    if (settings_.adaptive) std::this_thread::sleep_for(kWatchFor);
    for (const Connection& connection : monitor_.poll()) {
      if (records_.contains(connection.cookie))
        records_.at(connection.cookie).diagnosis = judge(connection.evidence()).sending;
    }
    const auto start = Clock::now();
    while (advance_drivers(Clock::now() - start) && settings_.adaptive) {
      std::this_thread::sleep_for(kSampleEvery);
      throw_if_interrupted();
    }
  }

  /// Takes back what would need watching.
  void leave() {
    for (Connection& connection : monitor_.poll()) {
      if (!records_.contains(connection.cookie)) continue;
      Record& record = records_.at(connection.cookie);
      const bool had_bbr = record.driver.has_chosen_bbr();
      try {
        record.driver.leave(connection);
      } catch (const Unreachable& refusal) {
        add_once(shortfalls_, std::string(refusal.what()));
      }
      record.lost_bbr = had_bbr && !record.driver.has_chosen_bbr();
    }
  }

  void print() {
    for (const Connection& connection : found_) {
      const Record& record = records_.at(connection.cookie);
      fmt::print("{} (pid {}), {} to {}\n", printable(connection.owner->name), connection.owner->pid,
                 connection.local.print().view(), connection.peer.print().view());
      if (settings_.adaptive) fmt::print("  {}\n", explain(record.diagnosis));
      if (record.lost_bbr)
        fmt::print("  bbr was tried and taken back: it is safe for others here only while --follow holds it back.\n");
      Rows rows{{"", "key", "before", "after"}};
      for (const Change& values : record.driver.changes()) {
        if (!settings_[values.key].is_set() && values.before == values.after) continue;
        const Option& option = option_of(values.key);
        const auto shown = [&](const Value& value) {
          return value.is_set() ? print_value(option, value) : Word::of('?');
        };
        rows.push_back({"", std::string(option.name), shown(values.before).c_str(), shown(values.after).c_str()});
      }
      fmt::print("{}\n", rows.size() > 1 ? format_table(rows, "llll") : "  nothing to change\n");
    }
  }

 private:
  struct Record {
    OutsideDriver driver;
    Diagnosis diagnosis{};
    bool lost_bbr = false;
  };

  /// Returns whether any connection needs more time than has `passed`.
  bool advance_drivers(Seconds passed) {
    bool needs_time = false;
    for (Connection& connection : monitor_.poll()) {
      if (!records_.contains(connection.cookie)) continue;
      OutsideDriver& driver = records_.at(connection.cookie).driver;
      driver.advance(connection);
      const Seconds rtt = connection.last.sample.rtt();
      const bool is_busy = connection.last.sample.time - connection.last_traffic < 1s + 2 * rtt;
      const int round_trips = !is_busy ? 0 : driver.in_trial() ? kRoundTripsOfTrial : kRoundTripsToWatch;
      const Seconds limit = (driver.in_trial() ? Seconds(kLongestTrial) : kWatchFor) + round_trips * rtt;
      needs_time = needs_time || passed < limit;
    }
    return needs_time;
  }

  const Settings& settings_;
  Monitor monitor_;
  Verdicts verdicts_;
  CeilingGuard guard_;
  const OutsideDriver::Access access_{
      [this](Connection& connection) { return borrow_socket(monitor_.registry(), connection); },
      [this](Key, const std::string& text) { add_once(shortfalls_, text); }, verdicts_, guard_};
  std::vector<Connection> found_;
  std::map<std::uint64_t, Record> records_;  ///< by cookie
  std::vector<std::string> shortfalls_;
};

/// Supervises the tree until it has ended, or until a signal asks for an end.
int follow(const AttachOptions& options) {
  PolicyFlags flags = options.policy;
  flags.base = "auto";
  Policy policy;
  load_policy(flags, policy);
  const std::vector<Process> tree = process_tree(options.pid);
  if (tree.empty()) throw Failure(fmt::format("there is no process {}", options.pid));
  check_reach(tree.front());

  if (const std::string binding = binding_for(policy, tree.front().name); !binding.empty()) {
    warn(printable(binding + " cannot work from outside: connections leave by their usual way"));
  }

  catch_interrupts();
  std::signal(SIGPIPE, SIG_IGN);
  Supervisor supervisor(options.pid, policy, nullptr, {.note = [](const Note& note) { warn(printable(note.text)); }});
  if (Programs().of(options.pid).has_driver) {
    warn(
        "the process has the library or another nagle, which keeps its connections; this policy does not apply to "
        "them");
  }
  fmt::print("Following {} (pid {}) and its descendants.\n", printable(tree.front().name), options.pid);
  std::fflush(stdout);
  try {
    for (supervisor.step(); supervisor.has_processes(); supervisor.step()) {
      std::this_thread::sleep_for(supervisor.pause());
      throw_if_interrupted();
    }
  } catch (const Interrupted&) {
    // This is the usual end of a service, and so no failure.
  }
  supervisor.finish();
  return 0;
}

}  // namespace

int attach_command(const AttachOptions& options) {
  if (parse_alone(options.policy.policies).binds()) {
    throw Failure(
        "source and interface cannot work from outside, since a connection is bound before it opens; nothing was "
        "changed. Start the program under `nagle run` for that");
  }
  if (options.follow) return follow(options);
  if (options.policy.policies.empty()) throw WrongCall("attach needs a policy: nagle attach -p POLICY PID");
  if (!options.policy.config.empty()) throw WrongCall("--config needs --follow; without that, -p stands alone");
  const Settings settings = parse_alone(options.policy.policies);
  const auto is_set = [&settings](const Option& option) { return settings[option.key].is_set(); };
  const auto can_apply = [&settings](const Option& option) { return works_from_outside(option, settings); };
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
    throw Failure(settings.steers() ? "no key of this policy can work without --follow, so nothing was changed"
                                    : "no key of this policy can work from outside, so nothing was changed");
  }

  catch_interrupts();
  try {
    attachment.apply();
  } catch (...) {
    attachment.leave();
    attachment.print();  // the user needs the values from before to undo what was done
    throw;
  }
  attachment.leave();
  attachment.print();
  print_limits(settings);
  if (settings.adaptive) {
    fmt::print("auto cannot keep adapting from outside: it applied once what each connection called for just now.\n");
  }
  fmt::print("Connections that are opened later are not affected; --follow stays for those.\n");
  for (const std::string& shortfall : attachment.shortfalls()) warn(shortfall);
  return attachment.shortfalls().empty() ? 0 : 1;
}

}  // namespace nagle
