#include "coalesce/owner_thread.hpp"

#include <linux/membarrier.h>

#include <array>

#include "coalesce/writers.hpp"
#include "sys/kernel.hpp"
#include "sys/pages.hpp"

namespace nagle::coalesce {
namespace {

constinit std::atomic<bool> has_asked{false};
constinit std::atomic<bool> has_barrier{false};
constinit std::atomic<std::array<OwnerThread, 4096>*> owners{nullptr};

}  // namespace

void OwnerThread::enable() {
  if (has_asked.exchange(true)) return;
  has_barrier = kernel::call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void OwnerThread::restart_in_child() {
  // A child has no use for the others: threads are numbered on from the parent's.
  if (current_ != nullptr) current_->note_ = nullptr;
}

OwnerThread* OwnerThread::claim() {
  const std::uint32_t number = Writers::thread_number();
  auto* all = has_barrier && current_ == nullptr ? mapped_once(owners) : nullptr;
  if (all != nullptr && number < all->size()) current_ = &(*all)[number];
  // The note is in use in a signal handler that interrupted a copy, and for ever after one that jumped out.
  return current_ != nullptr && current_->note_ == nullptr ? current_ : nullptr;
}

bool OwnerThread::has_left(const void* buffer, bool just_closed) const {
  if (just_closed && kernel::call(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) return false;
  return note_.load(std::memory_order_acquire) != buffer;
}

}  // namespace nagle::coalesce
