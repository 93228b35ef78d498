// What the library knows of one TCP socket. Its duplicates share the record.
//
// Records are never unmapped, only reused, so a hook takes no reference: a thread that a signal or a cancellation
// carries out of a call leaves nothing behind, and one that outlives its socket touches a valid record.
#pragma once

#include <atomic>
#include <cstdint>

#include "coalesce/habit.hpp"
#include "adapt/controller.hpp"
#include "policy/settings.hpp"
#include "runtime/lock.hpp"
#include "runtime/relaxed.hpp"
#include "tcp/report.hpp"

namespace nagle {

namespace coalesce {
struct Borrower;
}

/// Bytes that wait to be joined. coalesce/holder.hpp has the rules for these fields.
struct Hold {
  static constexpr int kNone = -1;

  std::atomic<bool> appending{false};
  Relaxed<bool> corked;
  std::atomic<bool> is_drained{true};  ///< the buffer is empty and closed to appends
  bool unpushed = false;               ///< bytes were sent with MSG_MORE
  std::atomic<int> append_fd{kNone};   ///< the one descriptor whose writes may go straight into the buffer
  Relaxed<std::uint32_t> writers;      ///< a bit for each thread that wrote
  Relaxed<std::uint32_t> writes;       ///< since the hold began
  std::atomic<std::uint32_t> end{0};   ///< of the bytes in the buffer
  std::uint32_t start = 0;             ///< of those not yet sent
  std::uint32_t limit = 0;             ///< of `end`
  std::uint32_t largest = 0;           ///< write that is worth a copy
  char* buffer = nullptr;
  Relaxed<coalesce::Borrower*> borrower;  ///< the thread that it is lent to, if any
  int fd = kNone;                         ///< to send with
  std::atomic<int> place{kNone};          ///< in the pool; none while nothing is held
  Relaxed<Time> deadline;
  Time last_progress;
  std::atomic<int> error{0};            ///< of a deferred send, until the program has heard of it
  Relaxed<std::uint32_t> corked_bytes;  ///< the most that the kernel may be holding

  [[nodiscard]] bool active() const { return place.load(std::memory_order_acquire) != kNone; }
};

/// What `auto` counts between two observations.
struct Traffic {
  std::atomic<bool> sampling{false};  ///< owns `memory`
  Relaxed<bool> is_distant;
  Relaxed<bool> reads_while_waiting;  ///< when it last waited for room
  Relaxed<std::uint8_t> reads_since_write;
  Relaxed<std::uint16_t> stalled_reads;
  Relaxed<std::uint32_t> small_writes;
  Relaxed<Time> last_read;
  Relaxed<Time> last_sample;
  adapt::Memory memory;

  /// For another connection. `memory` follows with the first sample.
  void restart() {
    reads_while_waiting = false;
    reads_since_write = 0;
    stalled_reads = 0;
    small_writes = 0;
    last_read = Time{};
    last_sample = Time{};
  }
};

enum class Role : std::uint8_t { unconnected, listener, connected };

struct alignas(16) Connection {
  Hold hold;
  Lock lock;  ///< for the hold, the ledger, and TCP_NODELAY and TCP_CORK, which a push changes for a moment
  std::atomic<std::uint32_t> era{0};  ///< records::era when it was made; 0 once it is shared
  coalesce::Habit habit;
  Traffic traffic;

  std::atomic<const Settings*> settings{nullptr};  ///< null until enough is known to choose them
  Relaxed<adapt::Stance> stance;
  Relaxed<Role> role;
  Relaxed<bool> own_cork;       ///< the program has corked it
  Relaxed<bool> own_low_water;  ///< the program has set TCP_NOTSENT_LOWAT
  Relaxed<bool> nagle_on;       ///< as the kernel last said
  Relaxed<bool> has_stream;     ///< a FILE writes to it
  Relaxed<std::uint64_t> identity;
  Relaxed<SignalSet> usual_signals;  ///< blocked by the thread that connected or accepted

  std::atomic<std::uint32_t> references{0};  ///< descriptors, and the pool while it holds
  std::atomic<std::uint32_t> descriptors{0};
  Report* ledger = nullptr;  ///< only if there is a log or a report to write
  Connection* next_free = nullptr;

  /// What the policy, or `auto` for it, says of a key now.
  [[nodiscard]] Value wanted(Key key) const;
  [[nodiscard]] const Settings& policy() const;
  [[nodiscard]] Coalesce coalescing() const;
  /// Whether reads and writes have anything to do but pass.
  [[nodiscard]] bool follows_traffic() const;
  /// Whether every write to the socket passes through this process's hooks, as buffering requires.
  [[nodiscard]] bool sees_every_write() const;
};

static_assert(sizeof(Connection) + sizeof(void*) < 256, "with its slot in the table");

namespace records {

/// Grows whenever another process may have got hold of every socket. Never 0.
inline constinit std::atomic<std::uint32_t> era{1};
/// The process has a way to write to any socket, present or future, that no hook sees.
inline constinit std::atomic<bool> has_side_door{false};

/// A blank record with one reference, the caller's; null if there is no memory.
Connection* create();
/// False if another thread has just closed the socket and freed the record.
[[nodiscard]] bool retain(Connection& connection);
void release(Connection& connection);

/// Whether this process has ever had a TCP socket.
inline constinit Relaxed<bool> any;

/// In the child of a fork: frees the locks of threads that it does not have, and drops what the parent holds.
void restart_in_child();

}  // namespace records
}  // namespace nagle
