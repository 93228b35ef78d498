#include "runtime/thread.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/log.hpp"
#include "runtime/process.hpp"
#include "runtime/spare_stack.hpp"
#include "sys/kernel.hpp"

namespace nagle::thread {
namespace {

using namespace std::chrono_literals;

constexpr Duration kIdleLife = 100ms;
constexpr Duration kRetryAfter = 20ms;
constexpr Duration kRoutineEvery = 200ms;

enum class State : std::uint8_t { absent, starting, running };

constinit std::atomic<State> state{State::absent};
constinit std::atomic<int> suspensions{0};
[[gnu::tls_model("initial-exec")]] constinit thread_local int own_suspensions = 0;
constinit std::atomic<bool> disabled{false};

constinit std::atomic<int> users{0};
constinit std::atomic<bool> is_parked{false};  ///< it has nothing to do but wait for its users to close
constinit std::atomic<bool> has_stale_user{false};
constinit std::atomic<bool> main_thread_has_ended{false};
constinit std::atomic<int> refusals{0};  ///< since it last started
constinit std::atomic<int> thread_id{0};
constinit std::atomic<uid_t> thread_user{0};

constinit std::array<std::atomic<Chore>, 2> chores{};
constinit std::atomic<void (*)()> routine{nullptr};
constinit std::atomic<bool> has_new_work{false};  ///< since the thread last ran its chores
/// When the thread will next run them. Whoever needs it sooner wakes it.
constinit std::atomic<Time> next_look{};
constinit FutexWord wakeups{0};
[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_the_thread = false;
/// Finding that the thread cannot start takes many system calls, so the next attempt waits.
[[gnu::tls_model("initial-exec")]] constinit thread_local Time next_attempt{};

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

bool is_wanted() { return users > 0 && may_stay(); }

Time run_chores() {
  if (const auto call = routine.load(); call != nullptr && !is_suspended()) call();
  has_new_work = false;
  Time earliest = Time::max();
  for (const Chore chore : chores) earliest = std::min(earliest, chore != nullptr ? chore() : Time::max());
  return earliest;
}

/// Whoever brings work or a user says so and then reads the state, so it either starts a new thread or is seen here.
bool retire() {
  state = State::absent;
  State absent = State::absent;
  return (!has_new_work && !is_wanted()) || is_suspended() || !state.compare_exchange_strong(absent, State::running);
}

void* run(void* /*unused*/) {
  is_the_thread = true;
  kernel::call(SYS_prctl, PR_SET_NAME, "libnagle");
  const int predecessor = thread_id.exchange(static_cast<int>(kernel::call(SYS_gettid)));
  State starting = State::starting;
  state.compare_exchange_strong(starting, State::running);
  for (bool was_idle = false;;) {
    const std::uint32_t seen = wakeups;
    next_look = Time::max();
    const Time earliest = run_chores();
    const bool is_idle = earliest == Time::max();
    const bool parks = is_idle && was_idle;
    is_parked = parks;
    if (((parks && !is_wanted()) || is_suspended()) && retire()) break;
    // Whoever has lowered it meanwhile has also counted a wake-up.
    next_look = earliest;
    const Duration pause = parks ? 24h : is_idle ? kIdleLife : earliest - now();
    futex_wait(wakeups, seen, routine != nullptr ? std::min(pause, kRoutineEvery) : pause);
    was_idle = is_idle && wakeups == seen;
  }
  has_stale_user = false;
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

/// The log has the first refusal. One write from a handler is no matter, so the user hears only of many in a row.
void say_why_not(std::string_view cause) {
  constexpr int kLasting = 50;
  const int count = refusals < INT32_MAX ? ++refusals : 0;
  if (count != 1 && count != kLasting) return;
  on_spare_stack([=] {
    const Message text = Message::of("the library's thread cannot start (", cause,
                                     "); until it can, writes pass unjoined, and rates are steered only during calls");
    count == 1 ? log::note(text) : log::warn(log::Problem::no_thread, text);
  });
}

bool may_call_malloc(Caller caller) {
  if (caller == Caller::anything) return is_surely_outside_handler();
  // Other threads often block handled signals for good, as a JVM's do, and the kernel prefers the main one for a
  // signal.
  return caller == Caller::allocates || kernel::call(SYS_gettid) != process::id() || !blocks_a_handled_signal();
}

/// Call it on the spare stack. The thread inherits the signals that are blocked there.
bool start(Caller caller) {
  if (!may_call_malloc(caller)) {
    say_why_not("the program may be in a signal handler");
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
  if (error != 0) say_why_not(kernel::describe(error));
  if (error == 0) refusals = 0;
  return error == 0;
}

}  // namespace

void add_user(Caller caller) {
  ++users;
  restart(caller);
}

void remove_user() {
  if (--users == 0 && is_parked && state == State::running) wake();
}

void restart(Caller caller) {
  if (users > 0 && state == State::absent && !is_suspended() && !main_thread_has_ended && process::may_act() &&
      nproc_limit_allows_thread()) {
    on_spare_stack([caller] { start(caller); });
  }
}

bool run_by(Job job, Chore chore, Time due, Caller caller) {
  chores[static_cast<std::size_t>(job)].store(chore, std::memory_order_release);
  has_new_work = true;
  const State seen = state;
  if (is_suspended() || seen == State::starting) return false;
  bool is_usable = seen == State::running && has_callers_user();
  if (seen == State::absent) on_spare_stack([&] { is_usable = start(caller); });
  if (is_usable) {
    wake_by(due);
  } else {
    next_attempt = now() + (seen == State::absent ? kRetryAfter : 3 * kIdleLife);
  }
  return is_usable;
}

void wake_by(Time due) {
  if (is_the_thread) return;
  for (Time planned = next_look; due < planned;) {
    if (next_look.compare_exchange_weak(planned, due)) return wake();
  }
}

void set_routine(void (*call)()) {
  if (routine != call) routine = call;
}

bool exists() { return state != State::absent; }

bool is_available(Time time) {
  if (time < next_attempt) return false;
  if (disabled && !process::sandboxed) {
    say_why_not("this is a child of clone or _Fork");
    next_attempt = time + kRetryAfter;
  }
  return !is_suspended();
}

// A stream asks at every buffer, so the answer is trusted for a millisecond.
bool has_callers_user() {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local Time trusted_until{};
  const Time time = now();
  if (time < trusted_until) return true;
  if (geteuid() == thread_user) {
    trusted_until = time + 1ms;
    return true;
  }
  if (!has_stale_user.exchange(true)) wake();
  return false;
}

bool may_stay() { return !main_thread_has_ended && !has_stale_user; }

bool nproc_limit_allows_thread() {
  constexpr std::uint64_t kAmple = 1024;
  std::array<std::uint64_t, 2> limit{};
  return kernel::call(SYS_prlimit64, 0, RLIMIT_NPROC, nullptr, limit.data()) == 0 && limit[0] >= kAmple;
}

void main_thread_ends() {
  main_thread_has_ended = true;
  if (state != State::absent) wake();
}

void suspend() {
  ++own_suspensions;
  ++suspensions;
}

void resume() {
  --suspensions;
  --own_suspensions;
}

bool is_suspended() { return suspensions > 0 || disabled; }

void disable() { disabled = true; }

void stop() {
  if (state != State::absent) wake();
  await([] { return state == State::absent; });
  await_exit(thread_id.exchange(0));
}

void restart_in_child() {
  state = State::absent;
  has_stale_user = false;
  users = 0;  // A child never frees a record of its parent's.
  thread_id = 0;
  main_thread_has_ended = false;
  suspensions = own_suspensions;  // The threads that would have ended the others do not exist here.
}

}  // namespace nagle::thread
