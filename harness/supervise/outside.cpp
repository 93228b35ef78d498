#include "supervise/outside.hpp"

#include "support/failure.hpp"

namespace nagle {
namespace {

/// An option's value, if sock_diag shows it.
std::optional<Value> shown_by(const Sample& sample, Key key) {
  switch (key) {
    case Key::tos: return Value::of(sample.tos);
    case Key::congestion: return Value::named(sample.congestion);
    case Key::max_rate: return Value::of(sample.max_rate());
    default: return std::nullopt;
  }
}

/// Whether the connection has done more than a handshake and a greeting do.
bool has_begun_to_work(const tcp_info& info) {
  constexpr std::uint64_t kGreeting = 16 * 1024;
  return info.tcpi_notsent_bytes > 0 || info.tcpi_bytes_sent + info.tcpi_bytes_received > kGreeting;
}

}  // namespace

std::string_view obstacle_from_outside(const Option& option) {
  if (is_steered(option.key)) return "it has to be steered all the time, which `nagle attach --follow` does";
  if (is_watched(option.key)) return "it has to be watched all the time, which `nagle attach --follow` does";
  if (option.timing == Timing::library) return "it needs the library inside the program";
  if (option.timing == Timing::every_read) return "the kernel clears it, and only the library can set it again";
  if (option.timing == Timing::before_bind) return "it must be set before the socket is bound";
  if (is_fixed_at_opening(option))
    return option.key == Key::mss ? "it was fixed at the handshake" : "it must be set before the handshake";
  return "";
}

bool works_from_outside(const Option& option, const Settings& settings) {
  return settings[option.key].is_set() && obstacle_from_outside(option).empty();
}

WindowClamp window_clamp_here() {
  static const WindowClamp found = try_window_clamp();
  return found;
}

/// Borrows the socket when the driver first needs it, and gives it back when it goes. The driver is built without
/// exceptions, so what it is refused or has to say waits for end().
class OutsideDriver::Loan final : public DrivenSocket {
 public:
  Loan(OutsideDriver& driver, Connection& connection) : driver_(driver), connection_(connection) {}

  int fd() override {
    try {
      if (!std::exchange(has_asked_, true)) socket_ = driver_.access_->borrow(connection_);
    } catch (const Failure&) {
      failure_ = std::current_exception();
    }
    return socket_.get();
  }

  Value read(const Option& option) override {
    const std::optional<Value> shown = shown_now(option.key);
    return shown ? *shown : read_option(fd(), option);
  }

  Outcome set(const Option& option, const Value& value) override {
    const Value before = read(option);
    const bool is_ceiling = option.key == Key::max_rate && drive::leaves_rate_to_auto(*driver_.settings_);
    const bool is_covered =
        is_ceiling && fd() >= 0 && driver_.access_->guard.cover(connection_, value, former_congestion());
    if (is_ceiling && !is_covered && value.number != kUnlimited) return {EAGAIN, before};
    const bool is_in_force = before == value && shown_now(option.key);
    const Outcome outcome = is_in_force ? Outcome{0, value} : apply_option(fd(), option, value);
    if (outcome.error == EBADF || (outcome.error != 0 && !(*driver_.settings_)[option.key].is_set())) return outcome;
    std::vector<Change>& changes = driver_.changes_;
    auto change = std::ranges::find(changes, option.key, &Change::key);
    if (change == changes.end()) change = changes.insert(change, {option.key, before, {}});
    change->after = outcome.granted;
    return outcome;
  }

  bool is_ipv6() override { return !connection_.local.address.is_v4(); }
  [[nodiscard]] bool is_shared() const override { return driver_.is_shared_; }

  void refused(Key key) override {
    auto& [upload, download, max_delay] = connection_.steered;
    (key == Key::upload ? upload : key == Key::download ? download : max_delay) = kUnlimited;
  }

  void warn(Key key, FunctionRef<Message()> text) override { warnings_.emplace_back(key, text().c_str()); }

  void end() {
    socket_.close();
    if (failure_) std::rethrow_exception(failure_);
    for (const auto& [key, text] : warnings_) driver_.access_->warn(key, text);
  }

 private:
  [[nodiscard]] Value former_congestion() const {
    const auto change = std::ranges::find(driver_.changes_, Key::congestion, &Change::key);
    return change == driver_.changes_.end() ? Value{} : change->before;
  }

  /// Once the socket has been borrowed, it may differ from the last reading.
  [[nodiscard]] std::optional<Value> shown_now(Key key) const {
    return socket_ ? std::nullopt : shown_by(connection_.last.sample, key);
  }

  OutsideDriver& driver_;
  Connection& connection_;
  Descriptor socket_;
  bool has_asked_ = false;
  std::exception_ptr failure_;
  std::vector<std::pair<Key, std::string>> warnings_;
};

void OutsideDriver::advance(Connection& connection, const std::optional<Shares>& shares) {
  const Sample& sample = connection.last.sample;
  if (start_ == Time{}) start_ = sample.time;
  const bool steers = shares && settings_->steers();
  if (steers && !steerer_) {
    const WindowClamp clamp = drive::narrows_window(*settings_) ? window_clamp_here() : WindowClamp::untried;
    steerer_ =
        std::make_unique<drive::Steerer>(*settings_, drive::Throttle(*settings_, sample.max_rate(), is_shared_), clamp);
  }
  Loan loan(*this, connection);
  if (!std::exchange(has_enforced_, true) || part_ == Part::owner) enforce(loan, connection);
  if (part_ == Part::owner) drive::watch_max_rate(loan, *settings_, sample);
  if (settings_->adaptive && sample.info.tcpi_rtt != 0) {
    const Sample guessed = with_fixed_buffers_guessed(sample);
    if (!controller_ && has_begun_to_work(sample.info)) controller_ = std::make_unique<AutoController>();
    if (controller_) drive::adapt(loan, *settings_, *controller_, guessed, access_->verdicts);
  }
  if (steers) steerer_->step(loan, *settings_, sample, *shares);
  if (shares && settings_->limits(Key::idle_timeout)) watch_idleness(loan, connection);
  loan.end();
}

void OutsideDriver::watch_idleness(Loan& loan, const Connection& connection) {
  if (std::ranges::count(changes_, Key::idle_timeout, &Change::key) == 0)
    changes_.push_back({Key::idle_timeout, {}, (*settings_)[Key::idle_timeout]});
  if (!idle_.has_expired(connection.last.sample, drive::idle_limit(*settings_))) return;
  idle_ = {};
  drive::cut_idle_connection(loan, *settings_, connection.peer);
}

/// A program may set an option at any time: Go does just after connecting, and ssh after its login. One that sock_diag
/// does not show is checked at ever longer intervals, and after the first second only while there is traffic.
bool OutsideDriver::check_is_due(const Connection& connection) const {
  const Time time = connection.last.sample.time;
  if (time - start_ >= 1s && connection.last_traffic <= last_check_) return false;
  return time - last_check_ >= std::min<Duration>((time - start_) / 2, 500ms);
}

/// Unless it `may_borrow`, a change that sock_diag does not show is taken to stand.
bool OutsideDriver::seems_in_force(const Change& change, Loan& loan, const Sample& sample, bool may_borrow) const {
  const Option& option = option_of(change.key);
  if (option.key == Key::max_rate && steerer_) return true;  // which keeps its rates below this one
  const SocketBuffer& buffer = option.key == Key::sndbuf ? sample.send_buffer : sample.receive_buffer;
  if (option.type == Type::buffer && change.after.number == buffer.size / 2) return true;
  return !(may_borrow || shown_by(sample, option.key)) || loan.read(option) == change.after;
}

void OutsideDriver::enforce(Loan& loan, const Connection& connection) {
  const Sample& sample = connection.last.sample;
  const bool checks = check_is_due(connection);
  if (checks) last_check_ = sample.time;
  for (const Option& option : kOptions) {
    if (!suits_open_connection(option) || (!works_from_outside(option, *settings_) && option.key != Key::tos)) continue;
    const auto change = std::ranges::find(changes_, option.key, &Change::key);
    if (change != changes_.end() && (*settings_)[option.key].is_set()) {
      if (seems_in_force(*change, loan, sample, checks)) continue;
      if (loan.fd() >= 0) changes_.erase(change);  // the program has set it again
    }
    drive::enforce(loan, *settings_, option);
  }
}

/// Autotuning would have grown a buffer within two round trips of its becoming the limit.
Sample OutsideDriver::with_fixed_buffers_guessed(Sample sample) {
  const auto guess = [&sample](SocketBuffer& buffer, BufferHistory& history) {
    if (buffer.size != history.size) history = {buffer.size, sample.time};
    buffer.fixed = buffer.fixed && sample.time - history.since >= 2 * sample.rtt();
  };
  guess(sample.send_buffer, buffers_[0]);
  guess(sample.receive_buffer, buffers_[1]);
  return sample;
}

void OutsideDriver::leave(Connection& connection) {
  Loan loan(*this, connection);
  if (controller_) drive::abandon_trials(loan, *settings_, *controller_);
  if (const std::unique_ptr<drive::Steerer> steerer = std::move(steerer_)) steerer->release(loan);
  access_->guard.forget(connection);
  loan.end();
}

void OutsideDriver::hand_over(Connection& connection) {
  if (!steerer_ || !settings_->limits(Key::upload)) return leave(connection);
  Loan loan(*this, connection);
  std::exchange(steerer_, nullptr)->leave(loan, *settings_);
  loan.end();
}

void OutsideDriver::note_other_driver(const Connection& connection, const std::function<Descriptor()>& borrow) {
  const double ceiling = controller_ ? controller_->path().ceiling() : kNoCeiling;
  if (std::exchange(is_shared_, true) || ceiling == kNoCeiling) return;
  access_->guard.forget(connection);
  const Descriptor socket = borrow();
  const Option& rate = option_of(Key::max_rate);
  if (read_option(socket.get(), rate) == Value::of(static_cast<std::int64_t>(ceiling)))
    apply_option(socket.get(), rate, Value::of(kUnlimited));
}

void OutsideDriver::change_settings(Connection& connection, const Settings& settings) {
  if (&settings == settings_) return;
  leave(connection);
  const auto ceiling = std::ranges::find(changes_, Key::max_rate, &Change::key);
  if (ceiling != changes_.end() && (*settings_)[Key::max_rate].is_set() && !settings[Key::max_rate].is_set()) {
    Loan loan(*this, connection);
    apply_option(loan.fd(), option_of(Key::max_rate), is_shared_ ? Value::of(kUnlimited) : ceiling->before);
    loan.end();
  }
  if (settings.leaves_to_auto(Key::congestion) != settings_->leaves_to_auto(Key::congestion)) controller_.reset();
  std::erase_if(changes_, [&](const Change& change) { return settings[change.key] != (*settings_)[change.key]; });
  settings_ = &settings;
  has_enforced_ = false;
  // The last reading is from before these changes, and its pacing rate would be taken for the program's.
  if (const std::optional<TcpSocket> socket = connection.network->find(connection)) connection.take(socket->sample);
}

}  // namespace nagle
