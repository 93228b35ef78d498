#include "steer/schedule.hpp"

#include <new>

#include "coalesce/deadline.hpp"
#include "runtime/log.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/spare_stack.hpp"
#include "runtime/sparse_array.hpp"
#include "socket/report.hpp"
#include "steer/steerer.hpp"
#include "sys/errno.hpp"
#include "sys/kernel.hpp"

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
  Steerer steerer;
};

constinit SparseArray<Entry> entries;
constinit std::atomic<std::uint32_t> generation{1};  ///< the child of a fork has the next
constinit Relaxed<bool> has_steered;
constinit Relaxed<SignalSet> usual;

/// The last connection that was busy under a limit of its own, for sending and for receiving.
struct LastBusy {
  Relaxed<const Socket*> socket;
  Relaxed<Time> time;
};
constinit std::array<LastBusy, 2> last_busy;
constinit std::array<Relaxed<bool>, kKeyCount> has_warned;

Entry* entry_of(const Socket& socket) {
  Entry* entry = entries.find(socket.index());
  return entry != nullptr && entry->generation == generation ? entry : nullptr;
}

/// The cause lasts, so even the log has it only once.
void warn_once(Key key, std::string_view text) {
  Relaxed<bool>& warned = has_warned[index_of(key)];
  if (warned) return;
  warned = true;
  log::warn(key, text);
}

void note_busy(const Socket& socket, Key key) {
  LastBusy& last = last_busy[key == Key::upload ? 0 : 1];
  if (last.socket != &socket && now() - last.time.get() < 4 * kStepEvery) {
    const Option& option = option_of(key);
    warn_once(key, Message::of(option.name, '=', print_value(option, socket.policy()[key]),
                               " holds for each connection, and two are busy together; for a limit on their total, "
                               "start the command as: nagle -p ",
                               option.name, '=', print_value(option, socket.policy()[key]), " CMD"));
  }
  last.socket = &socket;
  last.time = now();
}

void tell(Socket& socket, int fd, const Steerer::News& news) {
  for (const Option& option : kOptions) {
    if (news.error != 0 && is_steered(option.key) && socket.policy().limits(option.key))
      warn_once(option.key, refusal_of(option.key, socket.policy(), news.error));
  }
  if (news.falls_short) warn_once(news.falls_short->key, news.falls_short->text);
  if (news.is_busy_under) note_busy(socket, *news.is_busy_under);
  if (news.gives_way) {
    report::note(socket, fd,
                 "max_delay: ", *news.gives_way ? "gives way, as the queue is another's" : "the link has room again");
  }
  if (news.is_claimed)
    report::note(socket, fd, *news.is_claimed ? "the supervisor steers it from now on" : "the supervisor has gone");
}

/// An idle connection is looked at ever less often. In the end it waits for a call, so that the thread can end.
Time next_step_of(const Socket& socket, const Steerer& steerer, Time time) {
  const Duration idle = time - steerer.last_traffic();
  const bool is_unseen = socket.has(Fact::stream_reads) || socket.has(Fact::stream_writes) || Socket::async_io();
  if (!socket.policy().steers() || idle > (is_unseen ? 10min : Duration(5s))) return Time::max();
  const Duration least = steerer.is_claimed() ? 250ms : kStepEvery;
  // Connections share their moments, so that one wake-up serves them all.
  const Time next = time + std::clamp<Duration>(idle / 8, least, 500ms);
  return next - next.time_since_epoch() % kStepEvery;
}

/// Call it on the spare stack or in the thread. `fd` is -1 in the thread.
void step(Socket& socket, Entry& entry, int fd) {
  Steerer::News news;
  {
    const LockGuard guard(socket.lock());
    const bool is_known = entry.generation == generation;
    if (fd >= 0 && (!is_known || entry.identity != identity_of(fd))) {
      // After a fork, only the parent's record knows which pacing rate the program had set.
      const Throttle throttle =
          entry.identity == identity_of(fd) ? entry.steerer.throttle() : Throttle(socket.policy());
      new (&entry.steerer) Steerer(socket.policy(), throttle, !socket.is_private());
      entry.socket = &socket;
      entry.fd = fd;
      entry.identity = identity_of(fd);
      entry.generation = generation.load();
      has_steered = true;
    } else if (!is_known || entry.identity != identity_of(entry.fd)) {
      entry.generation = 0;  // it was closed where no hook saw it
      return;
    }
    fd = entry.fd;
    news = entry.steerer.step(fd, socket.policy(), guard);
    entry.last_step = now();
    entry.next_step = next_step_of(socket, entry.steerer, entry.last_step);
  }
  tell(socket, fd, news);
}

/// The deadline thread's chore.
Time step_due() {
  Time earliest = Time::max();
  const Time time = now();
  for (std::uint32_t index = 0; index < Socket::indexes().end(); ++index) {
    Entry* entry = entries.find(index);
    if (entry == nullptr || entry->generation != generation) continue;
    if (entry->next_step.get() <= time) step(*entry->socket, *entry, -1);
    if (entry->generation == generation) earliest = std::min(earliest, entry->next_step.get());
  }
  return earliest;
}

/// Calls `visit` with each entry that counts on the thread.
template <class Visit>
void for_each_scheduled(Visit visit) {
  if (!has_steered || !process::may_act()) return;
  for (std::uint32_t index = 0; index < Socket::indexes().end(); ++index) {
    Entry* entry = entries.find(index);
    if (entry != nullptr && entry->generation == generation && entry->next_step.get() != Time::max()) visit(*entry);
  }
}

}  // namespace

void attend(Socket& socket, int fd) {
  const Entry* known = entry_of(socket);
  const Duration patience = socket.policy().steers() ? 2 * kStepEvery : Duration(250ms);
  if (known != nullptr && coarse_now() - known->last_call.get() < patience) return;
  Entry* entry = process::may_act() ? entries.at(socket.index()) : nullptr;
  if (entry == nullptr) return;
  const KeepErrno keep;
  if (const std::optional<SignalSet> own = usual_signals(); own && !has_steered) usual = *own;
  entry->last_call = coarse_now();
  if (known == nullptr || now() - known->last_step.get() >= patience) on_spare_stack([&] { step(socket, *entry, fd); });
  if (const Time next = entry->next_step; next != Time::max())
    coalesce::deadline::schedule(step_due, next, usual.get());
}

void rate_was_set(Socket& socket, int fd) {
  Entry* entry = entry_of(socket);
  if (entry == nullptr) return;
  const KeepErrno keep;
  const LockGuard guard(socket.lock());
  if (entry->generation == generation && entry->identity == identity_of(fd)) entry->steerer.restore_rate(fd, guard);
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
  if (other >= 0) {
    entry->fd = other;
  } else if (entry->generation.exchange(0) == generation && entry->identity == identity_of(entry->fd)) {
    entry->steerer.leave(entry->fd, socket.policy(), guard);
  }
}

bool any() { return has_steered; }

void pause() {
  const KeepErrno keep;
  for_each_scheduled([](Entry& entry) {
    Socket& socket = *entry.socket;
    const LockGuard guard(socket.lock());
    if (entry.generation == generation && entry.identity == identity_of(entry.fd))
      entry.steerer.leave(entry.fd, socket.policy(), guard);
  });
}

void resume(Caller caller) {
  const KeepErrno keep;
  bool is_wanted = false;
  for_each_scheduled([&is_wanted](const Entry& /*entry*/) { is_wanted = true; });
  const auto signals = caller == Caller::may_allocate ? std::nullopt : std::optional{usual.get()};
  if (is_wanted && !coalesce::deadline::schedule(step_due, now(), signals)) pause();
}

void restart_in_child() {
  if (!has_steered) return;
  ++generation;
  has_steered = false;
}

}  // namespace nagle::steer
