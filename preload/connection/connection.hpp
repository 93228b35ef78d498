// The record of one TCP socket, which composes the state of each layer. Its duplicates share the record.
//
// Records are never unmapped, only reused, so a hook takes no reference: a thread that a signal or a cancellation
// carries out of a call leaves nothing behind, and one that outlives its socket touches a valid record.
#pragma once

#include <atomic>
#include <cstdint>

#include "auto/tracker.hpp"
#include "coalesce/pending.hpp"
#include "socket/socket.hpp"
#include "steer/schedule.hpp"

namespace nagle {

struct alignas(16) Connection {
  explicit Connection(std::uint32_t index) : socket(index) {}

  /// A blank record with one reference, the caller's; null if there is no memory.
  static Connection* create();
  /// Whether this process has ever had a TCP socket.
  static bool any() { return Socket::indexes().end() != 0; }
  /// In the child of a fork: frees the locks of threads that it does not have, and drops what the parent has pending.
  static void restart_all_in_child();

  /// Whether a layer other than `auto` looks at reads and writes under this policy.
  static bool has_other_layer(const Settings& policy) {
    return policy.coalesce() != Coalesce::off || policy.is_on(Key::quickack) || steer::wants(policy);
  }

  /// Null until `auto` has seen a read or a write.
  [[nodiscard]] adaptive::CallTracker* tracker() const { return tracker_.load(std::memory_order_acquire); }
  /// Gives it a blank one, if there is memory.
  void start_tracker();
  /// Gives back the options that `auto` has borrowed, since hooks may no longer see what happens to the socket.
  void let_go(int fd, std::string_view reason);
  /// Takes `auto`'s pacing ceiling off, since another program may go on with the socket.
  void lift_ceiling(int fd);
  /// The socket is to be connected anew.
  void stop_tracker(int fd);

  Socket socket;
  std::atomic<adaptive::CallTracker*> tracker_{nullptr};
  coalesce::PendingWrites pending{socket};
  std::atomic<std::uint32_t> descriptors{0};
};

static_assert(sizeof(Connection) + sizeof(void*) < 256, "with its slot in the table");

}  // namespace nagle
