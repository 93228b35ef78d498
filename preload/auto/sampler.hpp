// Runs `auto`'s controller for one connection, from inside the program's calls, and carries out what it decides.
#pragma once

#include <atomic>

#include "coalesce/pending.hpp"
#include "control/auto.hpp"

namespace nagle::adaptive {

/// What the controller wants done around the program's calls.
struct alignas(4) Modes {
  std::uint16_t queue_limit_kib = 0;  ///< 0: the kernel's long queue
  bool quickack : 1 = true;
  bool quickack_needed : 1 = false;  ///< a stall has shown it
  bool push : 1 = false;
  bool distant : 1 = false;  ///< the path is long enough for loss and buffers to matter
  bool backlog : 1 = false;  ///< bytes waited to be sent
};

/// The controller itself is kept apart, so a connection that is never sampled pays nothing for it.
class Sampler {
 public:
  void reset();
  void restart_in_child() {
    if (busy_) busy_ = false;
  }

  [[nodiscard]] Modes modes() const { return modes_; }
  [[nodiscard]] bool has_sampled() const { return started_; }
  /// The program has set an option that a sample carries.
  void options_changed() { options_known_ = false; }

  /// What a sample showed to have happened since the one before.
  struct News {
    bool input = false;
    bool delivery = false;
  };
  /// It does nothing while another thread is at it.
  News sample(coalesce::PendingWrites& pending, int fd, const ProgramCalls& calls);

 private:
  Relaxed<Modes> modes_;
  std::atomic<bool> busy_{false};  ///< its owner may use the controller
  Relaxed<bool> started_;
  Relaxed<bool> options_known_;
};

}  // namespace nagle::adaptive
