#include "supervise/stand_ins.hpp"

#include <fmt/format.h>

#include "drive/job_page.hpp"

namespace nagle {
namespace {

/// A program that is making calls needs no stand-in, and has shown that by then.
constexpr auto kLibrarysTurn = 120ms;

/// Only those that `nagle attach` has given, since the supervisor cannot match every rule as the library does. Steering
/// must know `max_rate` to stay below it.
Settings keys_to_carry_out(const Resolution& resolution) {
  Settings settings;
  for (const Option& option : kOptions) {
    const bool is_attached = resolution.origins.at(index_of(option.key)).place.source == kChangesSource;
    if (is_attached && (suits_open_connection(option) || is_watched(option.key)))
      settings[option.key] = resolution.settings[option.key];
  }
  if (settings.steers()) settings[Key::max_rate] = resolution.settings[Key::max_rate];
  return settings;
}

}  // namespace

void StandIns::policy_changed(Connection& connection, const Resolution& resolution, std::int64_t old_ceiling) {
  const Settings wanted = keys_to_carry_out(resolution);
  auto settings = std::ranges::find(settings_, wanted);
  if (settings == settings_.end()) settings = settings_.insert(settings, wanted);
  const auto [entry, is_new] = entries_.try_emplace(
      connection.cookie,
      Entry{OutsideDriver(*settings, access_, OutsideDriver::Part::stand_in), &*settings, now() + kLibrarysTurn});
  entry->second.settings = &*settings;
  entry->second.lifted_rate =
      resolution.settings[Key::max_rate].is_set() || resolution.settings.steers() ? kUnlimited : old_ceiling;
  if (!is_new) entry->second.driver.change_settings(connection, *settings);
}

void StandIns::advance(Connection& connection, const Shares& shares) {
  const auto found = entries_.find(connection.cookie);
  if (found == entries_.end() || now() < found->second.start || !connection.owner) return;
  Entry& entry = found->second;
  const bool is_relieved = has_library_thread(connection.owner->pid);
  if (!is_relieved) lift_rate(connection, std::exchange(entry.lifted_rate, kUnlimited));
  is_relieved ? entry.driver.hand_over(connection) : entry.driver.advance(connection, shares);
  if (is_relieved || !entry.settings->needs_watching()) entries_.erase(found);
}

void StandIns::end(Connection& connection) {
  if (auto node = entries_.extract(connection.cookie)) node.mapped().driver.leave(connection);
}

void StandIns::lift_rate(Connection& connection, std::int64_t rate) const {
  const std::int64_t found = connection.last.sample.max_rate();
  if (found != kUnlimited && found <= rate)
    apply_option(access_.borrow(connection).get(), option_of(Key::max_rate), Value::of(kUnlimited));
}

bool StandIns::has_library_thread(pid_t pid) {
  if (now() > threads_expiry_) {
    threads_.clear();
    threads_expiry_ = now() + 200ms;
  }
  const auto is_the_librarys = [pid](int thread) {
    return read_proc(fmt::format("/proc/{}/task/{}/comm", pid, thread)) == "libnagle\n";
  };
  const auto [entry, is_new] = threads_.try_emplace(pid);
  if (is_new) entry->second = std::ranges::any_of(numbered_entries(fmt::format("/proc/{}/task", pid)), is_the_librarys);
  return entry->second;
}

}  // namespace nagle
