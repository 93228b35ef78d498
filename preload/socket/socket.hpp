// What every layer needs to know of one TCP socket. Its duplicates share this.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "policy/profiles.hpp"
#include "runtime/index_pool.hpp"
#include "runtime/lock.hpp"
#include "runtime/relaxed.hpp"

namespace nagle {

enum class Role : std::uint8_t { unconnected, listener, connected };

/// What the library has seen done to a socket, so that it need not ask the kernel.
enum class Fact : std::uint32_t {
  // The kernel copies these from a listener to the sockets that it accepts.
  nodelay = 1 << 0,        ///< TCP_NODELAY is on in the kernel
  asked_nodelay = 1 << 1,  ///< the program set it, whatever the policy then did
  asked_nagle = 1 << 2,    ///< the program cleared it
  own_cork = 1 << 3,
  own_low_water = 1 << 4,
  own_congestion = 1 << 5,
  marked = 1 << 6,  ///< its TOS byte may not be 0
  own_receive_buffer = 1 << 7,
  // These it does not.
  stream_reads = 1 << 8,       ///< stdio may read from it
  stream_writes = 1 << 9,      ///< stdio, aio_write or another program may write to it
  unhooked_writes = 1 << 10,   ///< something else, less likely to be used, could
  other_reader = 1 << 11,      ///< one thread writes, and another reads
  joined = 1 << 12,            ///< `auto` has turned Nagle's algorithm on at some time
  reads_back = 1 << 13,        ///< the program's own values of some options are remembered
  bound_by_policy = 1 << 14,   ///< its address and device are not the program's choice
  borrowed_timeout = 1 << 15,  ///< TCP_USER_TIMEOUT holds `connect_timeout` for now
  uses_thread = 1 << 16,
  // These spare each read and write a look at the policy.
  auto_alone = 1 << 17,  ///< its traffic concerns `auto`, and no other layer
  auto_joins = 1 << 18,  ///< `auto` may turn Nagle's algorithm on
  auto_pushes = 1 << 19,
  unpaced = 1 << 20,       ///< the program has set a pacing rate, or makes writes too long for `auto` to keep one right
  timed_out = 1 << 21,     ///< `idle_timeout` has cut it
  changed_live = 1 << 22,  ///< its policy has changed since it opened, so the supervisor may have steered it too
};

class Socket {
 public:
  explicit Socket(std::uint32_t index) : index_(index) {}

  /// Makes it blank, with one reference. It is not constructed anew, because a thread that is still in a call on the
  /// last socket may be reading it.
  void reset();
  void restart_in_child() { lock_.reset(); }

  /// A number that no other open socket has. A layer keeps what only some sockets need in a SparseArray under it.
  [[nodiscard]] std::uint32_t index() const { return index_; }
  static IndexPool& indexes() { return indexes_; }

  /// False if another thread has just closed the socket.
  [[nodiscard]] bool retain();
  /// The last release frees the index.
  void release();

  /// It guards the pending writes, the report, and TCP_NODELAY and TCP_CORK, which a push changes for a moment.
  Lock& lock() const { return lock_; }
  /// The lock, if another thread could be changing those two options.
  [[nodiscard]] std::optional<LockGuard> lock_against_push() const;

  /// `off` until enough is known to choose.
  [[nodiscard]] const Settings& policy() const { return *policy_.load(std::memory_order_acquire); }
  void set_policy(const Settings& settings) { policy_ = &settings; }

  /// Brings the Facts `auto_joins` and `auto_pushes` into line with the policy.
  void note_what_auto_may_do();
  /// Whether `auto` watches for a stream on which to turn Nagle's algorithm on.
  [[nodiscard]] bool may_be_joined() const { return has(Fact::auto_joins) && has(Fact::asked_nodelay); }
  /// Whether the algorithm is on for good, so that `auto` must push the end of each request.
  [[nodiscard]] bool needs_pushes() const { return has(Fact::auto_pushes) && !has(Fact::nodelay) && !may_be_joined(); }

  [[nodiscard]] Role role() const { return role_; }
  void set_role(Role role) { role_ = role; }

  [[nodiscard]] bool has(Fact fact) const { return (facts_ & static_cast<std::uint32_t>(fact)) != 0; }
  void set(Fact fact, bool holds = true);
  void inherit_facts(const Socket& listener) { facts_ |= listener.facts_ & 0xff; }

  /// Notes the kernel's name for the socket, unless that is known.
  void learn_identity(int fd);
  /// Whether `fd` still means the socket whose identity was learnt. A raw system call may have closed it.
  [[nodiscard]] bool is_at(int fd) const;

  /// Whether no other process can have it. Only then does what is set on it end with this process.
  [[nodiscard]] bool is_private() const { return share_generation_ == current_generation_; }
  void mark_shared() { share_generation_ = 0; }
  /// Another process may now have every socket that exists.
  static void mark_all_shared();
  static std::uint32_t generation() { return current_generation_; }
  /// No other process had it in that generation.
  void mark_private(std::uint32_t generation) { share_generation_ = generation; }

  /// Whether this process's writes to it all pass through the hooks.
  [[nodiscard]] bool sees_own_writes() const;
  /// Whether there are no others either, as buffering requires.
  [[nodiscard]] bool sees_every_write() const { return is_private() && sees_own_writes(); }
  /// Whether `auto` may keep a pacing ceiling on it, which only this process's hooks would raise.
  [[nodiscard]] bool may_be_paced() const { return sees_every_write() && !has(Fact::unpaced); }
  /// Whether the process can write to any socket, present or future, through io_uring or asynchronous I/O.
  static std::atomic<bool>& async_io() { return async_io_; }

  /// Makes the kernel send what Nagle's algorithm holds back. Hold lock_against_push() or the lock itself.
  void push(int fd) const;

 private:
  static inline constinit IndexPool indexes_;
  static inline constinit std::atomic<std::uint32_t> current_generation_{1};  ///< never 0
  static inline constinit std::atomic<bool> async_io_{false};

  std::atomic<const Settings*> policy_{&kOff.settings};
  std::atomic<std::uint32_t> facts_{0};
  mutable Lock lock_;
  Relaxed<std::uint64_t> identity_;
  std::atomic<std::uint32_t> share_generation_{0};  ///< the one in which it was private; 0 once it alone is shared
  std::atomic<std::uint32_t> references_{0};        ///< its descriptors, and the pool while writes are pending
  const std::uint32_t index_;
  Relaxed<Role> role_;
};

}  // namespace nagle
