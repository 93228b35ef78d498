// What coalescing knows of each thread.
//
// An atomic exchange would be half the cost of a buffered write. So a hold that one thread fills can be *lent* to it:
// that thread only notes, with plain stores, which hold it is copying into. Another thread that wants the hold closes
// it, has the kernel run a memory barrier on every thread, and then reads the note.
#pragma once

#include <atomic>
#include <cstdint>

#include "socket/connection.hpp"

namespace nagle::coalesce {

/// It outlives its thread, so only the first threads that write get one.
struct alignas(64) Borrower {
  std::atomic<const Hold*> copying_into{nullptr};
};

/// This thread's bit in Hold::writers, or 0 if it has no bytes held. Threads that share a bit only send early.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local std::uint32_t writer_bit = 0;
[[gnu::tls_model("initial-exec")]] inline constinit thread_local Borrower* own_borrower = nullptr;

void join_writers(Hold& hold);

/// Asks the kernel for the barrier. That is quick only while the process has one thread; after that, nothing is lent.
void prepare_lending();
/// This thread, if a hold may be lent to it.
Borrower* willing_borrower();
/// Makes every other thread's stores visible here, and this one's there.
[[nodiscard]] bool fence_other_threads();

void restart_writers_in_child();

}  // namespace nagle::coalesce
