// Memory straight from the kernel: a hook may run inside malloc, so it cannot call it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>

namespace nagle {

/// Hands out memory that lives, and stays in place, until the arena goes.
class Arena {
 public:
  constexpr Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Value-initialised objects; a span without data if there is no memory.
  template <class T>
  std::span<T> make(std::size_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    auto* objects = static_cast<T*>(allocate(count * sizeof(T)));
    if (objects == nullptr) return {};
    std::uninitialized_value_construct_n(objects, count);
    return {objects, count};
  }

  /// A lasting copy; a view without data if there is no memory.
  std::string_view copy(std::string_view text);

 private:
  struct alignas(std::max_align_t) Block {
    Block* previous;
    std::size_t size;
    std::size_t used;
  };

  void* allocate(std::size_t bytes);

  Block* newest_ = nullptr;
};

}  // namespace nagle
