// What a thread has left undone on its connections, and must see to before it waits.
//
// It keeps descriptors, not records. One that has been closed and reused leads to another connection, which then acts
// on its own state.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <span>

namespace nagle::adaptive {

struct Turn {
  static constexpr int kNone = -1;

  /// The peer may be waiting for the end of a request, or for an ACK.
  int unfinished = kNone;
  std::uint8_t stream_count = 0;
  /// Whether the thread has waited since it last asked a stream for unread input.
  bool has_waited = false;
  std::uint8_t tag = 0;
  /// Those on which it has turned Nagle's algorithm on. Further streams go without.
  std::array<int, 8> stream_fds{};

  [[nodiscard]] bool is_clear() const { return unfinished == kNone && stream_count == 0; }
  [[nodiscard]] std::span<const int> streams() const { return {stream_fds.data(), stream_count}; }

  bool add_stream(int fd) {
    if (std::ranges::count(streams(), fd) != 0) return true;
    const std::uint8_t count = stream_count;  // a signal handler may change it
    if (count == stream_fds.size()) return false;
    stream_fds[count] = fd;
    stream_count = static_cast<std::uint8_t>(count + 1);
    return true;
  }
  void remove_stream(int fd) {
    const auto end = std::remove(stream_fds.begin(), stream_fds.begin() + stream_count, fd);
    stream_count = static_cast<std::uint8_t>(end - stream_fds.begin());
  }
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local Turn turn{};

/// Threads are numbered as they first ask, so only the 255th after one has the same tag. It is never 0.
inline std::uint8_t thread_tag() {
  static constinit std::atomic<std::uint32_t> threads{0};
  if (turn.tag == 0) turn.tag = static_cast<std::uint8_t>(threads.fetch_add(1, std::memory_order_relaxed) % 255 + 1);
  return turn.tag;
}

}  // namespace nagle::adaptive
