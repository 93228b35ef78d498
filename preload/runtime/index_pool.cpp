#include "runtime/index_pool.hpp"

namespace nagle {
namespace {

std::uint64_t successor(std::uint64_t head, std::uint32_t link) { return ((head >> 32) + 1) << 32 | link; }

}  // namespace

std::optional<IndexPool::Taken> IndexPool::take() {
  for (std::uint64_t head = head_; static_cast<std::uint32_t>(head) != 0;) {
    const std::uint32_t index = static_cast<std::uint32_t>(head) - 1;
    if (head_.compare_exchange_weak(head, successor(head, *next_.find(index)))) return Taken{index, false};
  }
  for (std::uint32_t index = end_; index < kSparseArraySize && next_.at(index) != nullptr;) {
    if (end_.compare_exchange_weak(index, index + 1)) return Taken{index, true};
  }
  return std::nullopt;
}

void IndexPool::give_back(std::uint32_t index) {
  if (is_inherited(index)) return;
  std::uint64_t head = head_;
  do {
    *next_.find(index) = static_cast<std::uint32_t>(head);
  } while (!head_.compare_exchange_weak(head, successor(head, index + 1)));
}

void IndexPool::restart_in_child() {
  head_ = 0;
  inherited_end_ = end_;
}

}  // namespace nagle
