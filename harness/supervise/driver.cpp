#include "supervise/driver.hpp"

#include "steer/steering.hpp"
#include "steer/throttle.hpp"
#include "tcp/option.hpp"

namespace nagle {

std::string_view obstacle_from_outside(const Option& option) {
  if (is_steered(option.key)) return "it has to be steered all the time, which `nagle attach --follow` does";
  if (option.timing == Timing::library) return "it needs the library inside the program";
  if (option.timing == Timing::every_read) return "the kernel clears it, and only the library can set it again";
  if (option.key == Key::mss) return "it was fixed at the handshake";
  return "";
}

bool works_from_outside(const Option& option, const Settings& settings) {
  return settings[option.key].is_set() && obstacle_from_outside(option).empty();
}

bool Driver::is_automatic(Key key) const {
  return settings_->adaptive && (*settings_)[key].state == Value::State::unset;
}

/// A program may set an option at any time: Go does just after connecting, and ssh after its login. Most options can
/// be read only by borrowing the socket, so that is done often at first, and later only while there is traffic.
bool Driver::check_is_due(const Connection& connection) const {
  const Time time = connection.last.sample.time;
  if (last_check_ == Time{}) return true;
  const bool young = time - start_ < 1s;
  if (!young && connection.last_traffic <= last_check_) return false;
  return time - last_check_ >= std::min<Duration>((time - start_) / 4, 500ms);
}

void Driver::advance(Monitor& monitor, Connection& connection, const Shortfall& shortfall) {
  if (*settings_ == Settings{}) return;
  if (start_ == Time{}) start_ = connection.last.sample.time;
  if (check_is_due(connection)) {
    last_check_ = connection.last.sample.time;
    monitor.with_socket(connection, [&](int fd) { enforce(fd, shortfall); });
  }
  if (const auto shortcoming = shortcoming_of(connection.last.sample, *settings_, nullptr);
      shortcoming && shortcoming->key == Key::max_rate && shortfall) {
    shortfall(Key::max_rate, shortcoming->text.c_str());
  }
  if (!settings_->adaptive) return;
  const auto carry_out = [&](Key key, const Value& value) {
    if (is_automatic(key)) monitor.with_socket(connection, [&](int fd) { set(fd, key, value, shortfall); });
  };
  // The controller answers only a mark that is new. A program can put one back between two readings.
  if (marks_as_bulk(connection.last.sample.tos)) carry_out(Key::tos, Value::of(0));
  const Sample sample = connection.last.sample;  // a copy, since a change updates the connection
  if (sample.info.tcpi_rtt == 0) return;
  controller_.advance(sample, nullptr, [&](const Decision& decision) { carry_out(decision.key, decision.value); });
}

void Driver::enforce(int fd, const Shortfall& shortfall) {
  for (const Option& option : kOptions) {
    if (!works_from_outside(option, *settings_)) continue;
    const auto change = std::ranges::find(changes_, option.key, &Change::key);
    if (change != changes_.end()) {
      // A steered rate is kept below this one.
      if (option.key == Key::max_rate && signature_of(read_option(fd, option).number) != Signature::none) continue;
      if (read_option(fd, option) == change->after) continue;
      changes_.erase(change);  // the program has set it again
    }
    set(fd, option.key, (*settings_)[option.key], shortfall);
  }
}

/// An unset value puts back what the program had.
void Driver::set(int fd, Key key, const Value& value, const Shortfall& shortfall) {
  const Option& option = option_of(key);
  auto change = std::ranges::find(changes_, key, &Change::key);
  if (change == changes_.end()) change = changes_.insert(change, {key, read_option(fd, option), {}});
  const Value wanted = value.is_set() ? value : change->before;
  const Outcome outcome = apply_option(fd, option, wanted);
  change->after = outcome.granted;
  if (const auto text = explain_shortfall(option, wanted, outcome); text && shortfall) shortfall(key, text->c_str());
}

void Driver::leave(Monitor& monitor, Connection& connection) {
  if (!in_trial()) return;
  monitor.with_socket(connection, [this](int fd) {
    for (const Change& change : changes_) {
      if (change.key != Key::tos && is_automatic(change.key)) set(fd, change.key, {}, nullptr);
    }
  });
}

void Driver::change_settings(const Settings& settings) {
  if (&settings == settings_) return;
  std::erase_if(changes_, [&](const Change& change) { return settings[change.key] != (*settings_)[change.key]; });
  settings_ = &settings;
  last_check_ = {};
}

}  // namespace nagle
