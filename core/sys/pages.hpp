// Memory straight from the kernel: a hook may run inside malloc, or in a signal handler that interrupted it.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "sys/errno.hpp"

namespace nagle {

/// Not in the first page or the last, where NULL, MAP_FAILED and offsets from them lie.
inline bool is_address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer) + 4096 >= 8192; }

/// Zeroed memory that takes room only once it is touched; null if there is none.
template <class T = char>
T* map_pages(std::size_t count = 1, int sharing = MAP_PRIVATE) {
  const KeepErrno keep;
  void* memory = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<T*>(memory);
}

template <class T>
void unmap_pages(T* memory, std::size_t count = 1) {
  const KeepErrno keep;
  munmap(memory, count * sizeof(T));
}

/// What `pointer` points to, mapped now if no thread has done so; null if there is no memory. Anything large is kept
/// like this, so that the library's own data fits one page and a process that opens no socket pays for no more.
template <class T>
T* mapped_once(std::atomic<T*>& pointer, int sharing = MAP_PRIVATE) {
  T* known = pointer;
  if (known != nullptr) return known;
  T* fresh = map_pages<T>(1, sharing);
  if (fresh == nullptr || pointer.compare_exchange_strong(known, fresh)) return fresh;
  unmap_pages(fresh);
  return known;
}

}  // namespace nagle
