// The batches that are open now, and their buffers. It takes no lock.
#pragma once

#include <cstddef>
#include <optional>

namespace nagle::coalesce {
class PendingWrites;
}

namespace nagle::coalesce::pool {

/// Beyond either limit, writes go straight to the kernel.
inline constexpr int kPlaces = 512;
inline constexpr std::size_t kMostBufferBytes = 32 << 20;

std::optional<int> enter(PendingWrites& pending);
void leave(int place);

/// Room for `size` bytes, for whoever has the place; null if there is none.
char* buffer(int place, std::size_t size);
/// Gives the buffers of free places back to the kernel.
void shrink();

/// Steps through the pool. What it finds may have left by the time that it is used.
class Cursor {
 public:
  PendingWrites* next();

 private:
  int place_ = 0;
};

inline bool is_empty() { return Cursor{}.next() == nullptr; }

void restart_in_child();

}  // namespace nagle::coalesce::pool
