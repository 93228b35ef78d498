#include "coalesce/deadline.hpp"

#include "coalesce/pool.hpp"
#include "runtime/thread.hpp"

namespace nagle::coalesce {
namespace {

using namespace std::chrono_literals;

/// Buffers go back to the kernel after so long with no batch.
constexpr Duration kBufferLife = 100ms;

constinit Relaxed<Time> last_batch;

Time flush_due() {
  Time earliest = Time::max();
  const Time time = now();
  for (pool::Cursor cursor; PendingWrites* pending = cursor.next();) {
    last_batch = time;
    if (pending->deadline() <= time) {
      PendingGuard guard(*pending);
      if (pending->deadline() <= time) guard.flush();
    }
    if (pending->active()) earliest = std::min(earliest, pending->deadline());
  }
  if (earliest != Time::max()) return earliest;
  if (time < last_batch.get() + kBufferLife) return last_batch.get() + kBufferLife;
  pool::shrink();
  return Time::max();
}

}  // namespace

bool watch_deadline(const PendingWrites& pending) {
  if (pending.hold().kind() == Hold::nagle) return !thread::is_suspended();
  return thread::run_by(thread::Job::deadlines, flush_due, pending.deadline());
}

}  // namespace nagle::coalesce
