#include "coalesce/deadline.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "coalesce/pool.hpp"
#include "runtime/log.hpp"
#include "runtime/process.hpp"
#include "runtime/signal_frame.hpp"
#include "runtime/spare_stack.hpp"
#include "sys/kernel.hpp"

namespace nagle::coalesce::deadline {
namespace {

using namespace std::chrono_literals;

constexpr Duration kIdleLife = 100ms;

enum class State : std::uint8_t { absent, starting, running };

constinit std::atomic<State> state{State::absent};
constinit std::atomic<int> suspensions{0};
constinit std::atomic<bool> disabled{false};
[[gnu::tls_model("initial-exec")]] constinit thread_local int own_suspensions = 0;
constinit std::atomic<int> thread_id{0};
constinit std::atomic<uid_t> thread_user{0};
/// When the thread will next look at the pool. Whoever needs it sooner wakes it.
constinit std::atomic<Time> next_look{};
constinit FutexWord wakeups{0};
/// The `coalesce_delay` of a batch that has begun since the thread last looked, or zero.
constinit Relaxed<Duration> recent_delay;
constinit std::atomic<Chore> the_chore{nullptr};
constinit std::atomic<bool> chore_was_scheduled{false};  ///< since the thread last ran it
constinit std::atomic<bool> chores_have_ended{false};
[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_the_thread = false;

bool is_suspended() { return suspensions > 0 || disabled; }

void wake() {
  ++wakeups;
  futex_wake(wakeups);
}

/// Waits for `done`, but not for ever: it may depend on the very call that a signal handler interrupted.
template <class Test>
void await(Test done) {
  FutexWord never{0};
  for (const Time limit = now() + 1s; !done() && now() < limit;) futex_wait(never, 0, 50us);
}

/// The kernel counts a thread for a moment longer than pthread_join waits.
void await_exit(int id) {
  await([id] { return id == 0 || kernel::call(SYS_tgkill, process::id(), id, 0) != 0; });
}

/// Returns when to look again, or Time::max().
Time flush_due() {
  Time earliest = Time::max();
  const Time time = now();
  for (pool::Cursor cursor; PendingWrites* pending = cursor.next();) {
    if (pending->deadline() <= time) {
      PendingGuard guard(*pending);
      if (pending->deadline() <= time) guard.flush();
    }
    if (pending->active()) earliest = std::min(earliest, pending->deadline());
  }
  // Where one batch began, the next is likely. It need not wake a thread that will look in time anyway.
  const Duration delay = recent_delay;
  recent_delay = Duration{};
  return earliest == Time::max() && delay != Duration{} ? now() + delay : earliest;
}

Time run_chore() {
  chore_was_scheduled = false;
  const Chore chore = the_chore;
  return chore == nullptr || chores_have_ended ? Time::max() : chore();
}

/// Whoever begins a batch enters the pool and then reads the state, so it either starts a new thread or is seen here.
/// Whoever suspends flushes every batch, so what is left then is one whose copy a signal handler jumped out of.
bool retire() {
  pool::shrink();
  state = State::absent;
  State absent = State::absent;
  return (pool::is_empty() && !chore_was_scheduled) || is_suspended() ||
         !state.compare_exchange_strong(absent, State::running);
}

void* run(void* /*unused*/) {
  is_the_thread = true;
  kernel::call(SYS_prctl, PR_SET_NAME, "libnagle");
  const int predecessor = thread_id.exchange(static_cast<int>(kernel::call(SYS_gettid)));
  State starting = State::starting;
  state.compare_exchange_strong(starting, State::running);
  for (bool idle = false;;) {
    const std::uint32_t seen = wakeups;
    next_look = Time::max();
    const Time next_chore = run_chore();
    const Time earliest = std::min(flush_due(), next_chore);
    const bool empty = earliest == Time::max();
    if (((empty && idle) || is_suspended()) && retire()) break;
    next_look = earliest;
    futex_wait(wakeups, seen, empty ? kIdleLife : earliest - now());
    idle = empty && wakeups == seen;
  }
  await_exit(predecessor);
  return nullptr;
}

int create_thread(std::size_t stack_size) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  if (stack_size != 0) pthread_attr_setstacksize(&attributes, stack_size);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run, nullptr);
  pthread_attr_destroy(&attributes);
  return error;
}

/// Why a thread's writes are not coalesced.
enum class Obstacle : std::uint8_t { none, handler, other_user, bare_child };

/// The cause usually lasts, so a thread does not repeat itself.
void note(Obstacle obstacle, std::string_view reason) {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local Obstacle last = Obstacle::none;
  if (std::exchange(last, obstacle) != obstacle && log::enabled())
    on_spare_stack([=] { log::note(Message::of("coalesce: writes pass unjoined, because ", reason)); });
}

/// Call it on the spare stack. The thread inherits the signals that are blocked there. `frame` is on the host's stack.
bool start(std::optional<SignalSet> usual_signals, bool for_batch, const void* frame) {
  // pthread_create calls malloc, which a handler may have interrupted.
  if (usual_signals && may_be_in_handler(*usual_signals) && !stack_has_no_signal_frame(frame)) {
    if (for_batch) note(Obstacle::handler, "they may come from a signal handler, where no thread can start");
    return false;
  }
  State seen = State::absent;
  if (!state.compare_exchange_strong(seen, State::starting)) return seen == State::running;
  if (is_suspended()) {
    state = State::absent;
    return false;
  }
  thread_user = geteuid();
  int error = create_thread(256 * 1024);
  if (error == EINVAL) error = create_thread(0);  // the host's thread-local data does not fit
  seen = State::starting;
  state.compare_exchange_strong(seen, error == 0 ? State::running : State::absent);
  if (error != 0 && for_batch) {
    log::warn(log::Problem::no_thread,
              Message::of("writes are not coalesced: the deadline thread cannot start: ", kernel::describe(error)));
  }
  return error == 0;
}

/// Finding that the thread cannot start takes many system calls, so the next attempt waits.
[[gnu::tls_model("initial-exec")]] constinit thread_local Time next_attempt{};

bool run_by(Time due, std::optional<SignalSet> usual_signals, bool for_batch) {
  const State seen = state;
  if (is_suspended() || seen == State::starting) return false;
  bool usable = seen == State::running && has_callers_user();
  const void* frame = __builtin_frame_address(0);
  if (seen == State::absent) on_spare_stack([&] { usable = start(usual_signals, for_batch, frame); });
  if (!usable && seen == State::running && for_batch)
    note(Obstacle::other_user, "the deadline thread has another user, until it ends");
  if (!usable) {
    next_attempt = now() + (seen == State::absent ? 20ms : 3 * kIdleLife);
    return false;
  }
  wake_by(due);
  return true;
}

}  // namespace

// A stream asks at every buffer, so the answer is trusted for a millisecond.
bool has_callers_user() {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local Time trusted_until{};
  const Time time = now();
  if (time < trusted_until) return true;
  if (geteuid() != thread_user) return false;
  trusted_until = time + 1ms;
  return true;
}

bool is_welcome() {
  constexpr std::uint64_t kAmple = 1024;
  std::array<std::uint64_t, 2> limit{};
  return kernel::call(SYS_prlimit64, 0, RLIMIT_NPROC, nullptr, limit.data()) == 0 && limit[0] >= kAmple;
}

bool is_available(Time time) {
  if (disabled && !process::sandboxed)
    note(Obstacle::bare_child, "no thread can start in a child of clone or _Fork, nor in its children");
  return !is_suspended() && time >= next_attempt;
}

bool watch(const PendingWrites& pending) {
  if (pending.kernel_hold() == KernelHold::nagle) return !is_suspended();
  if (!run_by(pending.deadline(), pending.usual_signals(), true)) return false;
  if (recent_delay.get() == Duration{}) recent_delay = pending.socket().policy().coalesce_delay();
  return true;
}

bool schedule(Chore chore, Time due, std::optional<SignalSet> usual) {
  const State seen = state;
  if (chores_have_ended || (seen == State::absent && !is_welcome())) return false;
  if (seen == State::running && geteuid() != thread_user) {
    the_chore = nullptr;  // so that the thread ends, and the next has the new user
    return false;
  }
  the_chore = chore;
  chore_was_scheduled = true;
  return (!usual || is_available(now())) && run_by(due, usual, false);
}

void end_chores() { chores_have_ended = true; }

void wake_by(Time due) {
  if (is_the_thread) return;
  for (Time planned = next_look; due < planned;) {
    if (next_look.compare_exchange_weak(planned, due)) return wake();
  }
}

void suspend() {
  ++own_suspensions;
  ++suspensions;
}

void resume() {
  --suspensions;
  --own_suspensions;
}

void disable() { disabled = true; }

void stop() {
  if (state != State::absent) wake();
  await([] { return state == State::absent; });
  await_exit(thread_id.exchange(0));
}

void restart_in_child() {
  state = State::absent;
  thread_id = 0;
  chores_have_ended = false;
  suspensions = own_suspensions;  // The threads that would have ended the others do not exist here.
}

}  // namespace nagle::coalesce::deadline
