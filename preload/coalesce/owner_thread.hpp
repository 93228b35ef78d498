// Biased locking, for a buffer that one thread fills.
//
// An atomic exchange would be half the cost of a buffered write. So a buffer can be biased to its one writer, which
// then only notes, with plain stores, which buffer it is copying into. Another thread that wants the buffer closes it
// to appends, has the kernel run a memory barrier on every thread, and then reads the note.
#pragma once

#include <atomic>

namespace nagle::coalesce {

/// It outlives its thread, so only the first threads that write get one.
class alignas(64) OwnerThread {
 public:
  /// Asks the kernel for the barrier. In a process that has several threads, that takes some milliseconds, once.
  static void enable();
  static void restart_in_child();

  /// This thread's, or null.
  static OwnerThread* current() { return current_; }
  /// This thread's, if a buffer may be biased to it now.
  static OwnerThread* claim();

  /// Calls `copy(owner)` with the note set to `buffer`, and returns its result. False if this thread can own none.
  template <class Copy>
  [[gnu::always_inline]] static bool with_note(const void* buffer, Copy copy) {
    OwnerThread* self = current_;
    if (self == nullptr || self->note_.load(std::memory_order_relaxed) != nullptr) [[unlikely]]
      return false;
    self->note_.store(buffer, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const bool done = copy(self);
    self->note_.store(nullptr, std::memory_order_release);
    return done;
  }

  /// Whether the owner is outside `buffer`, which is closed to appends, and will stay outside. If it was `just_closed`,
  /// the owner may not have seen that yet.
  [[nodiscard]] bool has_left(const void* buffer, bool just_closed) const;

 private:
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local OwnerThread* current_ = nullptr;

  std::atomic<const void*> note_{nullptr};
};

}  // namespace nagle::coalesce
