// Copies a write into a buffer.
#pragma once

#include <sys/uio.h>

#include <cstring>
#include <span>

namespace nagle::coalesce {

/// Up to this size, calling memcpy would take longer than the copy.
inline constexpr std::size_t kTiny = 64;

template <std::size_t Width = kTiny / 2>
[[gnu::always_inline]] inline void copy_tiny(char* to, const void* data, std::size_t size) {
  if (size >= Width) [[likely]] {
    std::memcpy(to, data, Width);
    std::memcpy(to + size - Width, static_cast<const char*>(data) + size - Width, Width);
  } else if constexpr (Width > 1) {
    copy_tiny<Width / 2>(to, data, size);
  }
}

inline void gather(std::span<const iovec> parts, char* to) {
  for (const iovec& part : parts) {
    if (part.iov_len <= kTiny) {
      copy_tiny(to, part.iov_base, part.iov_len);
    } else {
      std::memcpy(to, part.iov_base, part.iov_len);
    }
    to += part.iov_len;
  }
}

}  // namespace nagle::coalesce
