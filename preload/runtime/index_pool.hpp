// Hands out small numbers and reuses them. It takes no lock, so it need not block signals.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "runtime/sparse_array.hpp"

namespace nagle {

class IndexPool {
 public:
  struct Taken {
    std::uint32_t index;
    bool is_new;  ///< it has never been in use
  };

  std::optional<Taken> take();
  /// It makes no system call.
  void give_back(std::uint32_t index);

  /// Every index that was ever taken is below this.
  [[nodiscard]] std::uint32_t end() const { return end_; }

  /// The child of a fork reuses no index of its parent's, so it need not write to the pages that they share.
  void restart_in_child();
  [[nodiscard]] bool is_inherited(std::uint32_t index) const { return index < inherited_end_; }

 private:
  /// The free list. The low half is its first index plus one, or 0. The high half counts changes, so that a thread
  /// notices if that index was taken and given back while it looked.
  std::atomic<std::uint64_t> head_{0};
  SparseArray<std::atomic<std::uint32_t>> next_;
  std::atomic<std::uint32_t> end_{0};
  std::uint32_t inherited_end_ = 0;
};

}  // namespace nagle
