#include "steer/schedule.hpp"

#include <sys/single_threaded.h>

#include <climits>
#include <new>

#include "drive/idle_watch.hpp"
#include "drive/steerer.hpp"
#include "runtime/log.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/signals.hpp"
#include "runtime/spare_stack.hpp"
#include "runtime/sparse_array.hpp"
#include "socket/driven.hpp"
#include "socket/read_back.hpp"
#include "socket/report.hpp"
#include "steer/shares.hpp"
#include "steer/traffic_meter.hpp"
#include "sys/errno.hpp"

namespace nagle::steer {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStepEvery = 20ms;

/// The socket's lock guards it. The atomic fields may also be read without.
struct Entry {
  std::atomic<Socket*> socket;
  std::atomic<std::uint32_t> generation;  ///< the present one, if this process steers the socket
  Relaxed<int> fd;
  Relaxed<std::uint64_t> identity;
  Relaxed<Time> last_call;  ///< that attend() has acted on
  Relaxed<Time> last_step;
  Relaxed<Time> next_step;  ///< Time::max() if it can wait for the program's next call
  Relaxed<Time> last_traffic;
  Time alone_since;  ///< busy under a limit that no supervisor shares out
  drive::Steerer steerer;
  drive::IdleWatch idle;
};

constinit SparseArray<Entry> entries;
constinit SparseArray<TrafficMeter> meters;  ///< apart, so that a connection that is never busy touches no Entry
constinit std::atomic<std::uint32_t> generation{1};  ///< the child of a fork has the next
constinit Relaxed<bool> has_steered;
constinit Relaxed<WindowClamp> window_clamp;

/// The last connection that was busy under a limit of its own, for sending and for receiving.
struct LastBusy {
  Relaxed<const Socket*> socket;
  Relaxed<Time> time;
};
constinit std::array<LastBusy, 2> last_busy;
constinit std::array<Relaxed<bool>, kKeyCount> has_warned;

/// Keeps a warning until the socket's lock is free, since saying it may block. Its cause lasts, so even the log has it
/// only once.
class SteeredSocket final : public OwnSocket {
 public:
  using OwnSocket::OwnSocket;

  void warn(Key key, FunctionRef<Message()> text) override {
    if (key_ || has_warned[index_of(key)]) return;
    has_warned[index_of(key)] = true;
    key_ = key;
    text_ = text();
  }
  void say_warning() const {
    if (key_) *key_ == Key::idle_timeout ? log::warn(log::Problem::idle_cut, text_) : log::warn(*key_, text_);
  }

 private:
  std::optional<Key> key_;
  Message text_;
};

Entry* entry_of(const Socket& socket) {
  Entry* entry = entries.find(socket.index());
  return entry != nullptr && entry->generation == generation ? entry : nullptr;
}

bool is_still_open(const Entry& entry) {
  return entry.generation == generation && entry.identity == identity_of(entry.fd);
}

bool is_steered(const Socket& socket) {
  return socket.role() == Role::connected && socket.policy().needs_watching() && !process::sandboxed;
}

/// Whether it may move data where no hook sees it.
bool is_unseen(const Socket& socket) {
  return socket.has(Fact::stream_reads) || socket.has(Fact::stream_writes) || Socket::async_io();
}

/// Whether it needs no steps while it is not busy. A rate holds from the first byte.
bool may_rest(const Socket& socket) {
  const Settings& policy = socket.policy();
  return !policy.limits(Key::upload) && !policy.limits(Key::download) && !policy[Key::max_rate].is_set() &&
         !policy.limits(Key::idle_timeout) && !is_unseen(socket);
}

bool counts_as_busy(const Socket& socket, std::size_t bytes) {
  TrafficMeter* meter = may_rest(socket) ? meters.at(socket.index()) : nullptr;
  return meter == nullptr || meter->add(bytes, coarse_now());
}

/// Whether a later read or write can be expected to prove that it is in no signal handler. Other threads often block
/// signals for good, and beside them one more thread costs nothing.
bool thread_can_start_later() {
  if (__libc_single_threaded == 0 || blocks_a_signal()) return false;
  // To look at every handler takes 64 system calls, so a good answer is kept.
  static constinit Relaxed<bool> handlers_allow_it;
  if (!handlers_allow_it) handlers_allow_it = is_surely_outside_handler();
  return handlers_allow_it;
}

/// Warns if two connections are each using a limit that was meant for their total.
void watch_total(SteeredSocket& steered, Entry& entry, const Shares& shares, Time time) {
  const Settings& policy = entry.socket.load()->policy();
  const auto is_busy_alone = [&](Key key, const std::optional<Share>& share, const Flow& flow) {
    return policy.limits(key) && !share && flow.rate() > static_cast<double>(policy[key].number) / 4;
  };
  const bool uploads = is_busy_alone(Key::upload, shares.upload, entry.steerer.steering().sending());
  if (!uploads && !is_busy_alone(Key::download, shares.download, entry.steerer.steering().receiving()))
    entry.alone_since = time;
  if (time - entry.alone_since < 500ms) return;
  const Option& option = option_of(uploads ? Key::upload : Key::download);
  LastBusy& last = last_busy[uploads ? 0 : 1];
  if (last.socket != entry.socket && time - last.time.get() < 4 * kStepEvery) {
    steered.warn(option.key, [&] {
      const Word setting = Word::of(option.name, '=', print_value(option, policy[option.key]));
      return Message::of(setting, " holds for each connection, and two are busy together; for a limit on their ",
                         "total, start the command as: nagle -p ", setting, " CMD");
    });
  }
  last.socket = entry.socket.load();
  last.time = time;
}

/// An idle connection is looked at ever less often. In the end it waits for a call, so that the thread can rest.
Time next_step_of(const Socket& socket, Duration idle, Time time) {
  const Settings& policy = socket.policy();
  Duration pause = Duration::max();
  if (policy.steers() && idle <= (is_unseen(socket) ? 10min : Duration(DelayControl::kCeilingLife + 1s)))
    pause = std::min<Duration>(idle / 8, 500ms);
  if (policy.limits(Key::idle_timeout)) pause = std::min(pause, drive::IdleWatch::interval(drive::idle_limit(policy)));
  if (pause == Duration::max() || socket.has(Fact::timed_out)) return Time::max();
  // Connections share their moments, so that one wake-up serves them all.
  const Time next = time + std::max(pause, kStepEvery);
  return next - next.time_since_epoch() % kStepEvery;
}

void begin(Socket& socket, Entry& entry, int fd, std::uint64_t identity) {
  // After a fork, only the parent's record knows which pacing rate the program had set.
  const drive::Throttle throttle =
      entry.identity == identity
          ? entry.steerer.throttle()
          : drive::Throttle(socket.policy(), read_option(fd, option_of(Key::max_rate)).number, !socket.is_private());
  new (&entry.steerer) drive::Steerer(socket.policy(), throttle, window_clamp);
  entry.idle = {};
  entry.socket = &socket;
  entry.fd = fd;
  entry.identity = identity;
  entry.alone_since = now();
  entry.last_traffic = entry.alone_since;
  entry.generation = generation.load();
  has_steered = true;
}

void try_clamp_for(const Settings& policy) {
  if (window_clamp == WindowClamp::untried && drive::narrows_window(policy)) window_clamp = try_window_clamp();
}

bool has_idled_out(Entry& entry, const Settings& policy, Sample& sample) {
  if (!policy.limits(Key::idle_timeout)) return false;
  sample.unread = static_cast<std::uint32_t>(unread_bytes(entry.fd));
  return entry.idle.has_expired(sample, drive::idle_limit(policy));
}

/// The report takes a while, in which bytes may come, or the program may close the socket and reuse its number.
[[gnu::noinline]] void cut(Socket& socket, Entry& entry, const Settings& policy, int fd) {
  report::publish(socket, fd, report::Moment::end);
  SteeredSocket steered(socket, fd);
  {
    const LockGuard guard(socket.lock());
    if (entry.fd != fd || !is_still_open(entry) || &socket.policy() != &policy) return;
    Sample sample = read_counters(fd).value_or(Sample{});
    if (!has_idled_out(entry, policy, sample)) return;
    entry.idle = {};
    socket.set(Fact::timed_out);  // first, since the cut wakes the call that asks for it
    socket.set(Fact::timed_out, drive::cut_idle_connection(steered, policy, peer_endpoint(fd).value_or(Endpoint{})));
  }
  steered.say_warning();
  if (socket.has(Fact::timed_out)) report::note(socket, fd, "idle_timeout: cut");
}

/// Call it on the spare stack or in the thread. `own_fd` is the descriptor that the caller is using, or else -1.
void step(Socket& socket, Entry& entry, int own_fd) {
  const Settings& policy = socket.policy();
  try_clamp_for(policy);
  const Shares shares = shares_under(policy);

  std::optional<LockGuard> guard(std::in_place, socket.lock());
  if (own_fd >= 0 && (entry.generation != generation || entry.identity != identity_of(own_fd))) {
    begin(socket, entry, own_fd, identity_of(own_fd));
  } else if (!is_still_open(entry)) {
    entry.generation = 0;  // it was closed where no hook saw it
    return;
  }
  if (&socket.policy() != &policy) return;  // whoever has changed it takes a step next
  const int fd = entry.fd;
  Sample sample = read_counters(fd).value_or(Sample{.time = now()});
  const Steering& steering = entry.steerer.steering();
  const bool gave_way = steering.gives_way();
  SteeredSocket steered(socket, fd);
  drive::watch_max_rate(steered, policy, sample);
  if (policy.steers()) entry.steerer.step(steered, policy, sample, shares);
  watch_total(steered, entry, shares, sample.time);
  if (may_rest(socket) ? steering.is_busy() : steering.has_traffic()) entry.last_traffic = sample.time;
  entry.last_step = sample.time;
  entry.next_step = next_step_of(socket, sample.time - entry.last_traffic.get(), sample.time);
  const bool gives_way = steering.gives_way();
  const bool is_idle = has_idled_out(entry, policy, sample);
  guard.reset();

  if (is_idle) cut(socket, entry, policy, fd);
  steered.say_warning();
  if (gives_way != gave_way)
    report::note(socket, fd, "max_delay: ", gives_way ? "gives way, as the queue is another's" : "the link has room");
}

/// Calls `visit` with each entry that counts on the thread.
template <class Visit>
void for_each_scheduled(Visit visit) {
  for (std::uint32_t index = 0; has_steered && index < Socket::indexes().end(); ++index) {
    Entry* entry = entries.find(index);
    if (entry != nullptr && entry->generation == generation && entry->next_step.get() != Time::max()) visit(*entry);
  }
}

/// The thread's chore.
Time step_due() {
  Time earliest = Time::max();
  const Time time = now();
  if (!thread::may_stay()) return earliest;
  for_each_scheduled([&](Entry& entry) {
    if (entry.next_step.get() <= time) step(*entry.socket, entry, -1);
    if (entry.generation == generation) earliest = std::min(earliest, entry.next_step.get());
  });
  return earliest;
}

bool schedule(Time due, thread::Caller caller) {
  return thread::may_stay() && thread::nproc_limit_allows_thread() &&
         thread::run_by(thread::Job::steering, step_due, due, caller);
}

/// Calls `action` with the socket's lock held, unless its steering has ended.
template <class Action>
void with_steerer(Entry* entry, Action action) {
  if (entry == nullptr) return;
  const KeepErrno keep;
  Socket& socket = *entry->socket;
  const LockGuard guard(socket.lock());
  OwnSocket own(socket, entry->fd);
  if (socket.policy().steers() && is_still_open(*entry)) action(entry->steerer, own, socket.policy());
}

std::int64_t programs_rate(Socket& socket) {
  unsigned long rate = ULONG_MAX;
  read_back::recall(socket, SOL_SOCKET, SO_MAX_PACING_RATE, &rate, sizeof rate);
  return requested_value(option_of(Key::max_rate), SO_MAX_PACING_RATE, &rate, sizeof rate).number;
}

/// The ceilings in force stay until the next step has others, so that no burst slips between. Hold the socket's lock.
void restart_steerer(Socket& socket, Entry& entry, std::int64_t own_rate) {
  const Settings& policy = socket.policy();
  const int fd = entry.fd;
  drive::Throttle throttle = entry.steerer.throttle();
  throttle.change_policy(policy, own_rate, read_option(fd, option_of(Key::max_rate)).number);
  new (&entry.steerer) drive::Steerer(policy, throttle, window_clamp);
  OwnSocket own(socket, fd);
  if (!policy.steers()) entry.steerer.release(own);
}

void plan_next_step(const Socket& socket, const Entry& entry) {
  const Time next = entry.next_step;
  if (next == Time::max() || !thread::is_available(now()) || schedule(next, thread::Caller::anything)) return;
  if (!socket.policy().limits(Key::idle_timeout) || socket.has(Fact::changed_live) || thread::exists()) return;
  if (static constinit std::atomic<bool> has_said{false}; has_said.exchange(true)) return;
  on_spare_stack([] {
    log::warn(Key::idle_timeout, "idle_timeout cannot end a call that waits, since the library's thread cannot start");
  });
}

void leave(drive::Steerer& steerer, DrivenSocket& socket, const Settings& policy) { steerer.leave(socket, policy); }

}  // namespace

bool needs_thread_at_once(const Socket& socket) {
  return socket.policy().needs_watching() && !(may_rest(socket) && thread_can_start_later());
}

void opened(Socket& socket, int fd) {
  if (!socket.policy().needs_watching()) return;
  if (TrafficMeter* meter = meters.find(socket.index())) meter->reset();
  // A first step learns the program's own pacing rate, and lifts one that another process's steering has left.
  const bool may_have_rate = socket.has(Fact::reads_back) || !socket.is_private();
  attend(socket, fd, may_have_rate ? kAnyAmount : 0);
}

void attend(Socket& socket, int fd, std::size_t bytes) {
  const Entry* known = entry_of(socket);
  const bool is_busy = counts_as_busy(socket, bytes);
  const bool rests = socket.policy().steers() && (known == nullptr || known->next_step.get() == Time::max());
  if (rests && !is_busy) return;
  const Duration patience = socket.policy().steers() ? 2 * kStepEvery : Duration(250ms);
  if (!rests && known != nullptr && coarse_now() - known->last_call.get() < patience) return;
  Entry* entry = process::may_act() ? entries.at(socket.index()) : nullptr;
  if (entry == nullptr) return;
  const KeepErrno keep;
  entry->last_call = coarse_now();
  // The kernel has yet to see a write's bytes, and a long write makes no further call.
  if (is_busy) entry->last_traffic = now();
  if (rests || known == nullptr || now() - known->last_step.get() >= patience)
    on_spare_stack([&] { step(socket, *entry, fd); });
  plan_next_step(socket, *entry);
}

void policy_changed(Socket& socket, int fd, std::uint64_t identity, const Settings& before) {
  const Settings& policy = socket.policy();
  const bool paces_anew = pace_differently(before, policy);
  Entry* entry = paces_anew || policy.needs_watching() ? entries.at(socket.index()) : nullptr;
  if (entry == nullptr) return;
  try_clamp_for(policy);
  const std::int64_t own_rate = programs_rate(socket);
  {
    const LockGuard guard(socket.lock());
    if (identity_of(fd) != identity) return;
    if (!is_still_open(*entry) || entry->identity != identity) begin(socket, *entry, fd, identity);
    if (paces_anew) restart_steerer(socket, *entry, own_rate);
  }
  entry->last_traffic = now();  // a long write may be under way
  step(socket, *entry, -1);
  plan_next_step(socket, *entry);
}

void lost_sight(Socket& socket, int fd) {
  if (is_steered(socket)) attend(socket, fd);
}

void rate_was_set(Socket& socket, int fd) {
  // Once the socket is shared, a first step could not tell this rate from another process's steering.
  if (is_steered(socket) && entry_of(socket) == nullptr) attend(socket, fd);
  with_steerer(entry_of(socket), [](drive::Steerer& steerer, DrivenSocket& own, const Settings& /*policy*/) {
    steerer.throttle().program_set_rate(own);
  });
}

int descriptor_of(const Socket& socket) {
  const Entry* entry = entry_of(socket);
  return entry != nullptr ? entry->fd.get() : -1;
}

void closing(Socket& socket, int other) {
  Entry* entry = entry_of(socket);
  if (entry == nullptr) return;
  const KeepErrno keep;
  const LockGuard guard(socket.lock());
  OwnSocket own(socket, entry->fd);
  if (other >= 0) {
    entry->fd = other;
    return;
  }
  if (socket.policy().steers() && is_still_open(*entry)) entry->steerer.leave(own, socket.policy());
  entry->generation = 0;
}

bool any() { return has_steered; }

void pause() {
  if (has_steered && process::may_act()) for_each_scheduled([](Entry& entry) { with_steerer(&entry, leave); });
}

void resume(thread::Caller caller) {
  const KeepErrno keep;
  bool is_wanted = false;
  for_each_scheduled([&is_wanted](const Entry& /*entry*/) { is_wanted = true; });
  if (is_wanted && process::may_act() && !schedule(now(), caller)) pause();
}

void restart_in_child() {
  if (!has_steered) return;
  ++generation;
  has_steered = false;
}

}  // namespace nagle::steer
