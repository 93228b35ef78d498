// The threads that wrote a batch. A thread that is about to wait flushes only what it wrote itself.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/relaxed.hpp"

namespace nagle::coalesce {

/// A bit for each thread. Threads that share a bit only flush early.
class Writers {
 public:
  /// Counts from 0, in the order in which threads first ask.
  static std::uint32_t thread_number() {
    if (number_ == 0) number_ = ++threads_seen_;
    return number_ - 1;
  }

  /// False if this thread is in no batch. One load tells.
  static bool thread_may_have_pending() { return own_bit_ != 0; }
  static void thread_has_none_pending() { own_bit_ = 0; }

  void add_this_thread() {
    own_bit_ = 1U << (thread_number() % 32);
    if (!has_this_thread()) bits_ = bits_ | own_bit_;
  }
  [[nodiscard]] bool has_this_thread() const { return (bits_ & own_bit_) != 0; }
  void clear() { bits_ = 0; }

 private:
  static inline constinit std::atomic<std::uint32_t> threads_seen_{0};
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local std::uint32_t number_ = 0;
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local std::uint32_t own_bit_ = 0;

  Relaxed<std::uint32_t> bits_;
};

}  // namespace nagle::coalesce
