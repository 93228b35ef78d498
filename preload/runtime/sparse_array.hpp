// An array whose memory is mapped a block at a time, on first use, and never given back. It takes no lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "sys/pages.hpp"

namespace nagle {

inline constexpr std::uint32_t kSparseArraySize = 1U << 22;

/// Elements start as zero bytes; no constructor has run.
template <class T>
class SparseArray {
 public:
  /// Null if there is no memory.
  T* at(std::uint32_t index) {
    Directory* directory = mapped_once(directory_);
    Block* block = directory != nullptr ? mapped_once((*directory)[index / kBlockSize]) : nullptr;
    return block != nullptr ? &(*block)[index % kBlockSize] : nullptr;
  }

  /// Null if nothing near `index` has been used. It makes no system call.
  [[nodiscard]] T* find(std::uint32_t index) const {
    const Directory* directory = directory_;
    Block* block = directory != nullptr ? (*directory)[index / kBlockSize].load() : nullptr;
    return block != nullptr ? &(*block)[index % kBlockSize] : nullptr;
  }

 private:
  static constexpr std::uint32_t kBlockSize = 1024;
  using Block = std::array<T, kBlockSize>;
  using Directory = std::array<std::atomic<Block*>, kSparseArraySize / kBlockSize>;

  std::atomic<Directory*> directory_{nullptr};
};

}  // namespace nagle
