#include "supervise/attachment.hpp"

#include <thread>

#include "diagnose/judge.hpp"
#include "monitor/borrow.hpp"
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

}  // namespace

Attachment::Attachment(const Settings& settings, pid_t root)
    : settings_(settings),
      monitor_(root),
      access_{[this](Connection& connection) { return borrow_socket(monitor_.registry(), connection); },
              [this](Key, const std::string& text) { add_once(shortfalls_, text); }, verdicts_, guard_} {
  for (const Connection& connection : monitor_.poll()) {
    if (!connection.owner || connection.owner->pid == getpid()) continue;
    check_reach(*connection.owner);
    found_.push_back(connection);
    records_.emplace(connection.cookie, Record{OutsideDriver(settings, access_)});
  }
  const std::vector<Process>& unreadable = monitor_.registry().finder().unreadable();
  if (!unreadable.empty()) throw Unreachable(unreadable.front(), EACCES);
  if (!monitor_.out_of_sight().empty()) throw Failure(explain_other_network(monitor_.out_of_sight().begin()->second));

  monitor_.registry().read_bound();
  for (const auto& entry : monitor_.registry().bound().open()) {
    const BoundSocket& socket = entry.second;
    const auto is_given = [&](const Option& option) {
      return is_key_for(socket.kind, option) && settings[option.key].is_set();
    };
    if (!socket.was_read() || std::ranges::none_of(kOptions, is_given)) continue;
    check_reach(socket.held.process);
    bound_.emplace_back(socket, BoundDriver());
  }
}

std::vector<Key> Attachment::keys_without_socket() const {
  std::vector<Key> keys;
  for (const Option& option : kOptions) {
    const auto takes_it = [&option](const auto& entry) { return is_key_for(entry.first.kind, option); };
    if (is_bound_key(option) && settings_[option.key].is_set() && std::ranges::none_of(bound_, takes_it))
      keys.push_back(option.key);
  }
  return keys;
}

void Attachment::apply() {
  for (auto& [socket, driver] : bound_) driver.enforce(socket, settings_, monitor_.registry().finder(), access_.warn);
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

void Attachment::leave() {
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

void Attachment::print() const {
  for (const Connection& connection : found_) {
    const Record& record = records_.at(connection.cookie);
    const Process owner = connection.owner.value_or(Process{});
    fmt::print("{} (pid {}), {} to {}\n", printable(owner.name), owner.pid, connection.local.print().view(),
               connection.peer.print().view());
    if (settings_.adaptive) fmt::print("  {}\n", explain(record.diagnosis));
    if (record.lost_bbr)
      fmt::print("  bbr was tried and taken back: it is safe for others here only while --follow holds it back.\n");
    print_changes(record.driver.changes());
  }
  for (const auto& [socket, driver] : bound_) {
    fmt::print("{} (pid {}), {} on {}\n", printable(socket.held.process.name), socket.held.process.pid,
               socket.kind == BoundKind::udp ? "UDP" : "listening", socket.local.print().view());
    print_changes(driver.changes());
  }
}

void Attachment::print_changes(std::span<const Change> changes) const {
  Rows rows{{"", "key", "before", "after"}};
  for (const Change& values : changes) {
    if (!settings_[values.key].is_set() && values.before == values.after) continue;
    const Option& option = option_of(values.key);
    const auto shown = [&](const Value& value) { return value.is_set() ? print_value(option, value) : Word::of('?'); };
    rows.push_back({"", std::string(option.name), shown(values.before).c_str(), shown(values.after).c_str()});
  }
  fmt::print("{}\n", rows.size() > 1 ? format_table(rows, "llll") : "  nothing to change\n");
}

bool Attachment::advance_drivers(Seconds passed) {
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

}  // namespace nagle
