// The record of one TCP socket, which composes the state of each layer. Its duplicates share the record.
//
// Records are never unmapped, only reused, so a hook takes no reference: a thread that a signal or a cancellation
// carries out of a call leaves nothing behind, and one that outlives its socket touches a valid record.
#pragma once

#include <atomic>
#include <cstdint>

#include "auto/driver.hpp"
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

  /// Whether reads and writes have anything to do but pass.
  [[nodiscard]] bool follows_traffic() const {
    const Settings& policy = socket.policy();
    return policy.adaptive || policy.coalesce() != Coalesce::off || policy.is_on(Key::quickack) || steer::wants(policy);
  }

  Socket socket;
  coalesce::PendingWrites pending{socket};
  adaptive::AutoDriver driver{pending};
  std::atomic<std::uint32_t> descriptors{0};
};

static_assert(sizeof(Connection) + sizeof(void*) < 256, "with its slot in the table");

}  // namespace nagle
