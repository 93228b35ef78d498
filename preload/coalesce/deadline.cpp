#include "coalesce/deadline.hpp"

#include <pthread.h>
#include <sys/prctl.h>

#include "coalesce/holder.hpp"
#include "coalesce/pool.hpp"
#include "runtime/log.hpp"
#include "runtime/process.hpp"
#include "sys/errno.hpp"
#include "sys/kernel.hpp"

namespace nagle::coalesce::deadline {
namespace {

using namespace std::chrono_literals;

constexpr Duration kIdleLife = 100ms;

enum class State : std::uint8_t { absent, starting, running };

constinit std::atomic<State> state{State::absent};
constinit std::atomic<int> suspensions{0};
constinit std::atomic<int> thread_id{0};
/// When the thread will next look at the pool. Whoever needs it sooner rings.
constinit std::atomic<Time> next_look{};
constinit FutexWord rings{0};
[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_the_thread = false;

void ring() {
  ++rings;
  futex_wake(rings);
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

/// Returns the earliest deadline that is left.
Time release_due() {
  Time earliest = Time::max();
  const Time time = now();
  for (pool::Cursor cursor; Connection* connection = cursor.next();) {
    const Hold& hold = connection->hold;
    if (hold.deadline.get() <= time) {
      Holder holder(*connection);
      if (hold.deadline.get() <= time) holder.release();
    }
    if (hold.active()) earliest = std::min(earliest, hold.deadline.get());
  }
  return earliest;
}

/// Whoever begins a hold enters the pool and then reads the state, so it either starts a new thread or is seen here.
bool retire() {
  pool::shrink();
  state = State::absent;
  State absent = State::absent;
  return pool::is_empty() || !state.compare_exchange_strong(absent, State::running);
}

void* run(void* /*unused*/) {
  is_the_thread = true;
  kernel::call(SYS_prctl, PR_SET_NAME, "libnagle");
  const int predecessor = thread_id.exchange(static_cast<int>(kernel::call(SYS_gettid)));
  State starting = State::starting;
  state.compare_exchange_strong(starting, State::running);
  for (bool idle = false;;) {
    const std::uint32_t heard = rings;
    next_look = Time::max();
    const Time earliest = release_due();
    const bool empty = earliest == Time::max();
    if (empty && (idle || suspensions > 0) && retire()) break;
    next_look = earliest;
    futex_wait(rings, heard, empty ? kIdleLife : earliest - now());
    idle = empty && rings == heard;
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

bool start(SignalSet usual_signals) {
  // pthread_create calls malloc, which a handler may have interrupted.
  if (may_be_in_handler(usual_signals)) return false;
  const KeepErrno keep;
  int error = 0;
  {
    const SignalsBlocked inherited_by_the_thread;
    State seen = State::absent;
    if (!state.compare_exchange_strong(seen, State::starting)) return seen == State::running;
    if (suspensions > 0) {
      state = State::absent;
      return false;
    }
    error = create_thread(256 * 1024);
    if (error == EINVAL) error = create_thread(0);  // the host's thread-local data does not fit
    seen = State::starting;
    state.compare_exchange_strong(seen, error == 0 ? State::running : State::absent);
    if (error == 0) return true;
  }
  log::warn(log::Problem::no_thread,
            Message::of("writes are not coalesced: the deadline thread cannot start: ", kernel::describe(error)));
  return false;
}

/// Finding that the thread cannot start takes many system calls, so the question is not put again at once.
[[gnu::tls_model("initial-exec")]] constinit thread_local Time next_attempt{};

}  // namespace

bool is_available(Time time) { return suspensions == 0 && (state == State::running || time >= next_attempt); }

bool watch(const Connection& connection) {
  const State seen = state;
  if (suspensions > 0 || seen == State::starting) return false;
  if (seen == State::absent && !start(connection.usual_signals)) {
    next_attempt = now() + 20ms;
    return false;
  }
  look_by(connection.hold.deadline);
  return true;
}

void look_by(Time due) {
  if (is_the_thread) return;
  for (Time planned = next_look; due < planned;) {
    if (next_look.compare_exchange_weak(planned, due)) return ring();
  }
}

void suspend() { ++suspensions; }
void resume() { --suspensions; }

void stop() {
  if (state != State::absent) ring();
  await([] { return state == State::absent; });
  await_exit(thread_id.exchange(0));
}

void restart_in_child() {
  state = State::absent;
  thread_id = 0;
}

}  // namespace nagle::coalesce::deadline
