// Runs the controllers that need the kernel's counters, from inside the program's calls, when a sample is worth its
// system calls.
#pragma once

#include <algorithm>
#include <atomic>

#include "socket/socket.hpp"

namespace nagle::adaptive {

/// The controllers themselves are kept apart, so a connection that is never sampled pays nothing for them.
class Sampler {
 public:
  void reset();
  void restart_in_child() {
    if (busy_) busy_ = false;
  }

  /// Counts a read or a write, and says whether there has been traffic enough for sample_if_due.
  [[gnu::always_inline]] bool count(std::size_t size) {
    constexpr std::size_t kLeastWeight = 512;
    const std::size_t left = until_look_;
    const std::size_t weight = std::max(size, kLeastWeight);
    until_look_ = static_cast<std::uint16_t>(left - std::min(left, weight));
    return weight >= left;
  }
  /// `offered` is the size of a write that is about to be made.
  void sample_if_due(Socket& socket, int fd, std::size_t offered = 0);

  /// The first large write of a connection, or after a pause, starts slowly unless the cure comes before it.
  [[gnu::always_inline]] void before_write(Socket& socket, int fd, std::size_t size) {
    constexpr std::size_t kLarge = 4096;
    if (size >= kLarge && looks_before_write_) sample_if_due(socket, fd, size);
  }
  /// No sample can be taken during this write, which may block. Its `size` is 0 if that is unknown.
  void before_long_write(Socket& socket, int fd, std::size_t size);
  /// The program is about to set a pacing rate, which no ceiling may replace.
  void before_own_rate(Socket& socket, int fd);
  /// Gives the socket another policy, after taking back what `auto` could not go on looking after.
  void change_policy(Socket& socket, int fd, const Settings& policy);
  /// Takes the last sample, for the sake of later connections to the peer, and lifts the ceiling.
  void before_close(Socket& socket, int fd);

  /// Takes `auto`'s pacing ceiling off, since this process may not be there to raise it.
  void lift_ceiling(int fd);
  /// Whether any connection of this process has one.
  static bool any_ceiling() { return ceilings_ != 0; }
  static void restart_all_in_child();

  /// The program has set an option that a sample carries.
  void options_changed() { options_known_ = false; }
  /// The program waits for room to write, and for input too or not.
  void waits_for_room(bool reads_too) { duplex_ = reads_too; }

  /// Whether the path is long enough for loss and buffers to matter. It takes the first sample if there is none.
  bool is_distant(Socket& socket, int fd);
  /// The value for TCP_NOTSENT_LOWAT, in KiB; 0 for the kernel's long queue.
  [[nodiscard]] std::uint16_t queue_limit_kib() const { return queue_limit_kib_; }
  /// Whether any connection of this process has had a backlog. Until then waits need not be looked into.
  static bool any_backlog() { return any_backlog_; }

 private:
  /// It does nothing while another thread is at it.
  void sample(Socket& socket, int fd, std::size_t offered = 0);
  /// Returns whether there was one.
  bool forget_ceiling();
  void note_ceiling(const Socket& socket, int fd, double ceiling);

  static inline constinit Relaxed<bool> any_backlog_;
  static inline constinit std::atomic<int> ceilings_{0};

  Relaxed<Time> last_sample_;
  std::atomic<std::uint32_t> ceiling_kib_{0};  ///< in a second, rounded up; 0 if there is none
  Relaxed<std::uint16_t> until_look_;          ///< bytes
  Relaxed<std::uint16_t> queue_limit_kib_;
  std::atomic<bool> busy_{false};  ///< its owner may use the controllers
  Relaxed<bool> options_known_;
  Relaxed<bool> distant_;
  Relaxed<bool> backlog_;
  Relaxed<bool> duplex_;
  Relaxed<bool> looks_before_write_;
};

}  // namespace nagle::adaptive
