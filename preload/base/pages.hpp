// Memory straight from the kernel: a hook may run inside malloc, or in a signal handler that interrupted it.
#pragma once

#include <sys/mman.h>

#include <cstddef>

#include "base/errno.hpp"

namespace nagle {

/// Zeroed memory that takes room only once it is touched; null if there is none.
template <class T = char>
T* map_pages(std::size_t count = 1) {
  const KeepErrno keep;
  void* memory = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<T*>(memory);
}

template <class T>
void unmap_pages(T* memory, std::size_t count = 1) {
  const KeepErrno keep;
  munmap(memory, count * sizeof(T));
}

}  // namespace nagle
