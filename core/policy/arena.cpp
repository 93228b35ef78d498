#include "policy/arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

namespace nagle {

Arena::~Arena() {
  while (newest_ != nullptr) {
    Block* block = std::exchange(newest_, newest_->previous);
    munmap(block, block->size);
  }
}

std::string_view Arena::copy(std::string_view text) {
  const std::span<char> bytes = make<char>(text.size());
  std::copy_n(text.begin(), bytes.size(), bytes.begin());
  return {bytes.data(), bytes.size()};
}

void* Arena::allocate(std::size_t bytes) {
  constexpr std::size_t kSmallestBlock = 256 * 1024;
  bytes = (bytes + alignof(Block) - 1) / alignof(Block) * alignof(Block);
  if (newest_ == nullptr || newest_->size - newest_->used < bytes) {
    const std::size_t size = std::max(kSmallestBlock, sizeof(Block) + bytes);
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    newest_ = new (memory) Block{newest_, size, sizeof(Block)};
  }
  return reinterpret_cast<std::byte*>(newest_) + std::exchange(newest_->used, newest_->used + bytes);
}

}  // namespace nagle
