#include "coalesce/writer.hpp"

#include <linux/membarrier.h>
#include <sys/single_threaded.h>

#include "runtime/pages.hpp"
#include "sys/kernel.hpp"

namespace nagle::coalesce {
namespace {

constinit std::atomic<std::uint32_t> threads_seen{0};
/// Null until the kernel has granted the barrier.
constinit std::atomic<std::array<Borrower, 32>*> borrowers{nullptr};
[[gnu::tls_model("initial-exec")]] constinit thread_local std::uint32_t own_bit = 0;

void introduce_thread() {
  if (own_bit != 0) return;
  const std::uint32_t number = threads_seen++;
  if (auto* all = borrowers.load(); all != nullptr && number < all->size()) own_borrower = &(*all)[number];
  own_bit = 1U << (number % 32);
}

}  // namespace

void join_writers(Hold& hold) {
  introduce_thread();
  writer_bit = own_bit;
  if ((hold.writers & own_bit) == 0) hold.writers = hold.writers | own_bit;
}

void prepare_lending() {
  if (borrowers != nullptr || __libc_single_threaded == 0) return;
  if (kernel::call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0) mapped_once(borrowers);
}

Borrower* willing_borrower() {
  introduce_thread();
  // Its note is taken in a signal handler that interrupted a copy, and for ever after one that jumped out.
  return own_borrower != nullptr && own_borrower->copying_into == nullptr ? own_borrower : nullptr;
}

bool fence_other_threads() { return kernel::call(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0; }

void restart_writers_in_child() {
  if (borrowers == nullptr) return;
  for (Borrower& borrower : *borrowers.load()) borrower.copying_into = nullptr;
}

}  // namespace nagle::coalesce
