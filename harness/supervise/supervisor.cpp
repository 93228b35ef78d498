#include "supervise/supervisor.hpp"

#include "monitor/borrow.hpp"

namespace nagle {
namespace {

bool may_steer(const Policy& policy) {
  for (const Rule* rule = policy.first_rule(); rule != nullptr; rule = rule->next) {
    if (rule->keys.steers() || (rule->profile != nullptr && rule->profile->settings.steers())) return true;
  }
  return false;
}

/// No pacing rate that these settings leave on a connection is higher.
std::int64_t ceiling_under(const Settings& settings) {
  return settings.number_or(settings.limits(Key::max_rate) ? Key::max_rate : Key::upload, kUnlimited);
}

}  // namespace

Supervisor::Supervisor(pid_t root, const Policy& policy, JobPage* page, Listener listener)
    : policy_(policy),
      page_(page),
      listener_(std::move(listener)),
      follower_(root, {.read = std::bind_front(&Supervisor::on_reading, this),
                       .ended = std::bind_front(&Supervisor::on_end, this),
                       .hidden = [this](const Process& process,
                                        const std::string& reason) { refuse(process, reason, false); },
                       .wants_final_counters = listener_.ended != nullptr}),
      access_{std::bind_front(&Supervisor::borrow, this), std::bind_front(&Supervisor::warn_of, this), verdicts_,
              guard_},
      stand_in_access_{[this](Connection& connection) { return borrow_socket(follower_.registry(), connection); },
                       access_.warn, verdicts_, guard_},
      limits_(page != nullptr ? &page->shares : nullptr),
      may_steer_(may_steer(policy)),
      names_(policy),
      bound_keys_({programs_, names_, [this](const Subject& subject) { return resolve(subject).settings; },
                   access_.warn,
                   [this](const Process& process, const Unreachable& refusal) {
                     refuse(process, refusal.what(), refusal.concerns_all);
                   }}) {
  bound_keys_.note_keys_of(policy);
}

void Supervisor::step() {
  guarded([this] {
    using enum Follower::Vigilance;
    if (names_.update()) ++rules_version_;
    follower_.step(bound_keys_.are_given() ? all_sockets : drives_from_outside_ ? forks : connections);
    step_bound_sockets();
    limits_.advance();
    const RateLimit* download = limits_.exceeded_download();
    if (download != nullptr && window_clamp_here() == WindowClamp::works)
      warn_of(Key::download, drive::explain_excess(*download).c_str());
  });
}

void Supervisor::finish() {
  failed_ = false;
  limits_.withdraw();
  guarded([this] { follower_.finish(); });
  guard_.end();
}

void Supervisor::amend(const ChangesText& lines) {
  auto amendments = std::make_unique<Policy>();
  if (const auto error = add_changes(lines, *amendments)) throw WrongCall(error->c_str());
  amendments_ = std::move(amendments);
  if (page_ != nullptr) page_->publish_changes(lines);
  ++rules_version_;
  ++amendments_version_;
  amended_at_ = next_bound_step_ = now();
  may_steer_ = true;
  bound_keys_.note_keys_of(*amendments_);
  // What stands in the way of these keys is news to whoever has just asked for them.
  const KeySet written = amendments_->written();
  std::erase_if(noted_, [&](const std::string& topic) {
    const auto* option = std::ranges::find(kOptions, topic, &Option::name);
    return option != kOptions.end() ? written[index_of(option->key)] : topic != "host";
  });
  recent_notes_.clear();
}

std::map<std::uint64_t, std::pair<std::string, const Settings*>> Supervisor::settings_in_force() {
  std::map<std::uint64_t, std::pair<std::string, const Settings*>> found;
  for (const Connection* connection : follower_.registry().all()) {
    if (!connection->owner || connection->state != Connection::State::open) continue;
    const Program& program = programs_.of(connection->owner->pid);
    found[connection->cookie] = {connection->owner->name, &share(resolve(*connection, program).settings)};
  }
  return found;
}

Settings Supervisor::settings_for(std::string_view program) const {
  return resolve({.program = program, .invoked_as = program}).settings;
}

void Supervisor::guarded(const std::function<void()>& work) {
  try {
    if (!failed_) work();
  } catch (const std::exception& error) {
    failed_ = true;
    guard_.end();
    note_once("failure", {fmt::format("no longer supervising: {}", error.what()), std::nullopt, true});
  }
}

void Supervisor::on_reading(Connection& connection) {
  if (listener_.read) listener_.read(connection);
  Entry& entry = entries_[connection.cookie];
  // What the kernel sends after the program has closed the socket counts against a limit too.
  if (!connection.owner || connection.state != Connection::State::open) return limits_.observe(connection);
  try {
    if (entry.owner != connection.owner->pid || entry.rules_seen != rules_version_ ||
        (connection.last_traffic >= entry.next_choice)) {
      choose_driver(connection, entry);
    }
    limits_.observe(connection);
    if (entry.driver && !connection.has_other_driver) entry.driver->advance(connection, limits_.shares_of(connection));
    stand_in(connection, [&] {
      connection.has_other_driver ? stand_ins_.advance(connection, limits_.shares_of(connection))
                                  : stand_ins_.end(connection);
    });
  } catch (const Unreachable& refusal) {
    refuse(*connection.owner, refusal.what(), refusal.concerns_all);
    limits_.remove(connection);
    connection.steered = {};
    entry.driver.reset();
    entry.next_choice = Time::max();
  }
}

/// A socket can pass to another process, and its process can execute another program, so the choice is made again,
/// at ever longer intervals.
void Supervisor::choose_driver(Connection& connection, Entry& entry) {
  // One that is found just after a change may have been opened just before it.
  if (entry.next_choice == Time{} && entry.owner == 0 && now() - amended_at_ > 2 * kUsualPause)
    entry.amendments_seen = amendments_version_;
  if (entry.owner != 0) follower_.registry().locate(connection);
  const Time time = connection.last.sample.time;
  entry.next_choice = time + (entry.owner == connection.owner->pid ? 5s : Duration(200ms));
  entry.owner = connection.owner->pid;
  entry.rules_seen = rules_version_;
  const Program program = driving_program(connection);
  if (program.invoked_as.empty()) {
    entry.owner = 0;  // the process is ending, or in the middle of exec: ask again
    return;
  }
  connection.has_other_driver = program.has_driver;
  // The other driver finds the socket as it is, since even a trial may not be taken back from under it.
  if (program.has_driver && entry.driver)
    entry.driver->note_other_driver(connection,
                                    [&] { return borrow_socket(*connection.owner, connection.descriptor); });
  const Resolution resolution = resolve(connection, program);
  connection.has_auto = resolution.settings.leaves_to_auto(Key::max_rate);
  const std::int64_t old_ceiling = std::exchange(entry.ceiling, ceiling_under(resolution.settings));
  if (program.has_driver && !may_steer_) return;
  if (program.has_nearer_supervisor || (program.has_driver && !limits_.reaches_library())) {
    limits_.remove(connection);
  } else {
    limits_.assign(connection, resolution);
    if (program.has_driver && !program.was_told_of_shares) warn_of_lost_shares(resolution.settings, program);
  }
  connection.steered = Steered::by(resolution.settings);
  if (resolution.settings.limits(Key::download) && window_clamp_here() != WindowClamp::works)
    connection.steered.download = kUnlimited;
  const bool is_amended = std::exchange(entry.amendments_seen, amendments_version_) != amendments_version_;
  if (is_amended && program.has_driver && page_ == nullptr) {
    note_once("program " + program.name,
              {fmt::format("{} (pid {}) has the library or a nagle of its own, and keeps its policy", program.name,
                           entry.owner)});
  } else if (is_amended && program.has_driver && !program.has_nearer_supervisor) {
    stand_in(connection, [&] { stand_ins_.policy_changed(connection, resolution, old_ceiling); });
  }
  if (program.has_driver) return;
  drives_from_outside_ = true;
  note_obstacles(resolution.settings, program);
  const Settings& settings = share(resolution.settings);
  if (entry.driver) return entry.driver->change_settings(connection, settings);
  entry.driver = std::make_unique<OutsideDriver>(settings, access_);
}

void Supervisor::stand_in(Connection& connection, const std::function<void()>& work) {
  try {
    work();
  } catch (const Unreachable&) {
    stand_ins_.forget(connection);
    if (!connection.owner) return;
    note_once(
        "stand-in",
        {fmt::format("{} (pid {}) cannot be reached from outside, so it takes the change at its next read or write",
                     connection.owner->name, connection.owner->pid)});
  }
}

/// Their drops matter only to a summary, so without one they are read only for the sake of their keys.
void Supervisor::step_bound_sockets() {
  Registry& registry = follower_.registry();
  if (now() < next_bound_step_ && !(bound_keys_.are_given() && registry.bound().has_new())) return;
  next_bound_step_ = now() + (bound_keys_.are_given() || listener_.ended ? Duration(250ms) : 10s);
  registry.read_bound();
  if (!bound_keys_.are_given()) return;
  if (!registry.bound().failure().empty()) note_once("bound", {registry.bound().failure(), std::nullopt, true});
  // The library may be waiting in accept or recv, so here too the supervisor stands in after a change.
  bound_keys_.enforce(registry, /*stands_in=*/page_ != nullptr && now() - amended_at_ < 1s);
}

/// The owner's program, unless another process that holds the socket has a driver, or may be about to load one.
Program Supervisor::driving_program(const Connection& connection) {
  Program owners = programs_.of(connection.owner->pid);
  if (owners.has_driver) return owners;
  for (const pid_t holder : follower_.registry().other_holders(connection)) {
    if (const Program& program = programs_.of(holder); program.has_driver || program.invoked_as.empty()) return program;
  }
  return owners;
}

/// Since the driver was chosen, the socket may have passed to a process that has the library.
Descriptor Supervisor::borrow(Connection& connection) {
  if (!follower_.registry().locate(connection) || !connection.owner) return {};
  const Program program = driving_program(connection);
  if (!program.has_driver && !program.invoked_as.empty())
    return borrow_socket(*connection.owner, connection.descriptor);
  if (const auto entry = entries_.find(connection.cookie); entry != entries_.end()) entry->second.next_choice = {};
  return {};
}

Resolution Supervisor::resolve(const Connection& connection, const Program& program) {
  const Direction direction = follower_.registry().direction_of(connection);
  const std::string host = direction == Direction::out ? names_.name_of(connection.peer.address)
                                                       : std::string(connection.peer.address.print().view());
  const Subject subject{.program = program.name,
                        .invoked_as = program.invoked_as,
                        .host = host,
                        .peer = connection.peer.address,
                        .port = direction == Direction::in ? connection.local.port : connection.peer.port,
                        .direction = direction};
  return resolve(subject);
}

Resolution Supervisor::resolve(const Subject& subject) const {
  Resolution resolution = policy_.resolve(subject);
  amendments_->amend(resolution);
  return resolution;
}

const Settings& Supervisor::share(const Settings& settings) {
  const auto known = std::ranges::find(settings_, settings);
  return known != settings_.end() ? *known : settings_.emplace_back(settings);
}

/// Says what cannot work from outside.
void Supervisor::note_obstacles(const Settings& settings, const Program& program) {
  const std::string start = fmt::format("the library does not reach {}, and from outside", program.name);
  for (const Option& option : kOptions) {
    if (!settings[option.key].is_set() || is_watched(option.key) || works_from_outside(option, settings)) continue;
    note_once(std::string(option.name),
              {fmt::format("{} {} cannot work: {}", start, option.name, obstacle_from_outside(option)), option.key});
  }
  if (!names_.left_out().empty()) {
    note_once("host",
              {fmt::format("{} host={} cannot match; give whole names, or address=", start, names_.left_out())});
  }
}

void Supervisor::on_end(Connection& connection) {
  const auto node = entries_.extract(connection.cookie);
  OutsideDriver* driver = node ? node.mapped().driver.get() : nullptr;
  limits_.observe(connection);
  limits_.remove(connection);
  try {
    if (driver != nullptr && !connection.has_other_driver) driver->leave(connection);
  } catch (const Unreachable& refusal) {
    if (connection.owner) refuse(*connection.owner, refusal.what(), refusal.concerns_all);
  }
  stand_in(connection, [&] { stand_ins_.end(connection); });
  guard_.forget(connection);
  if (listener_.ended) listener_.ended(connection, driver != nullptr ? driver->changes() : ChangesFromOutside{});
}

void Supervisor::warn_of(Key key, const std::string& text) { note_once(std::string(option_of(key).name), {text, key}); }

void Supervisor::warn_of_lost_shares(const Settings& settings, const Program& program) {
  for (const Key key : {Key::upload, Key::download}) {
    if (!settings.limits(key)) continue;
    warn_of(key,
            fmt::format("{} holds for each connection of {}, and not for the total: {} is gone from its environment; "
                        "pass that variable on",
                        option_of(key).name, program.name, kSharesVariable));
  }
}

void Supervisor::refuse(const Process& process, const std::string& reason, bool concerns_all) {
  const std::string topic = concerns_all ? "borrowing" : "program " + process.name;
  if (noted_.contains(topic)) return;
  // Where the library is, nothing is lost. A process that hides its descriptors hides that too.
  if (programs_.of(process.pid).has_driver) return;
  note_once(topic, {reason, std::nullopt, true});
}

void Supervisor::note_once(const std::string& topic, const Note& note) {
  constexpr std::size_t kMost = 64;
  if (noted_.size() >= kMost || !noted_.insert(topic).second) return;
  recent_notes_.push_back(note.text);
  if (listener_.note) listener_.note(note);
}

}  // namespace nagle
