// `auto` inside a program: follows one connection's reads, writes and waits, keeps them from stalling on a delayed ACK,
// and decides when a sample is worth its system calls.
//
// Threads share this state without a lock. A race costs a needless system call or a late sample, never bytes.
#pragma once

#include <cstddef>

#include "auto/request_length.hpp"
#include "auto/sampler.hpp"

namespace nagle::adaptive {

class AutoDriver {
 public:
  explicit AutoDriver(coalesce::PendingWrites& pending) : pending_(pending) {}

  void reset();
  void restart_in_child() { sampler_.restart_in_child(); }
  void options_changed() {
    sampler_.options_changed();
    skipping_ = Call::none;
  }

  /// In a long run of small calls in one direction, most need only be counted. These count one, and say if it is such.
  [[gnu::always_inline]] bool skips_write(std::size_t size) {
    return size < kSmallWrite && skipping_ == Call::write && skips_held_write();
  }
  [[gnu::always_inline]] bool skips_held_write() {
    if (small_writes_ % kStride == 0 || run_ <= StallGuard::kLongestRequest) return false;
    small_writes_.add(1);
    return true;
  }
  [[gnu::always_inline]] bool skips_read() {
    if (skipping_ != Call::read || skipped_reads_ == kStride) return false;
    skipped_reads_.add(1);
    return true;
  }

  /// How a write that succeeded was made.
  enum class Write : std::uint8_t {
    plain,
    compound,  ///< several writes in one call, as by sendfile or dprintf
    held,      ///< it joined a batch, or the program itself said that more follows
  };
  void before_write(int fd);
  void after_write(int fd, std::size_t size, Write kind);
  void before_read(int fd);
  void after_read(int fd, std::size_t size);
  /// The program has taken its own cork off.
  void uncorked(int fd);

  /// Whether a blocking write would hide, for as long as it lasts, a path that the controller should see.
  bool wants_pieces(int fd);

  /// The connection, if any, on which this thread has left something that the peer may be waiting for.
  struct Unfinished {
    AutoDriver* driver;
    int fd;
    std::uint8_t closes;  ///< the driver's at that time
  };
  static const Unfinished& unfinished() { return unfinished_; }
  /// The thread is about to wait for input: sends that, be it the end of a request or an ACK.
  static void finish_turn();
  /// One of its descriptors is being closed, so no thread may act on a number that it remembers.
  void closing() { closes_.add(1); }

  /// Whether any connection of this process has had a backlog. Until then waits need not be looked into.
  static bool any_backlog() { return any_backlog_; }
  /// The program is about to wait for room. Returns for how long the queue may be short meanwhile, if at all.
  std::optional<Duration> before_wait_for_room(int fd, bool reads_too);
  /// A short queue is set only for the length of such a wait. So no write, other wait or later process meets it.
  void shorten_queue(int fd);
  /// It does nothing unless the queue is short, as it stays if a signal handler jumps out of the wait.
  void restore_queue(int fd) {
    if (queue_is_short_) lengthen_queue(fd);
  }

 private:
  enum class Call : std::uint8_t { none, read, write };
  static constexpr std::uint8_t kStride = 64;

  void sample(int fd, Time time, ProgramCalls calls = {});
  void sample_if_due(int fd, Time time);
  void turn_to(int fd);
  void leave_unfinished(int fd) { unfinished_ = {this, fd, closes_}; }
  void lengthen_queue(int fd);
  [[nodiscard]] Time clock() const;
  [[nodiscard]] bool unseen_wait_may_follow() const;
  void keep_programs_nodelay(int fd, std::size_t size, Call previous, Write kind);
  void end_pause(int fd);
  void push_for_program(int fd, bool likely_held);
  void push_if_held(int fd);
  bool wants_quickack();
  void quickack(int fd);

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Unfinished unfinished_{};
  static inline constinit Relaxed<bool> any_backlog_;

  coalesce::PendingWrites& pending_;
  Sampler sampler_;

  // Since the last sample.
  Relaxed<std::uint32_t> small_writes_;
  Relaxed<std::uint32_t> bytes_;
  Relaxed<std::uint16_t> answers_;
  Relaxed<std::uint8_t> quickacks_;

  // The present run of reads or of writes.
  Relaxed<Call> last_call_;
  Relaxed<Call> skipping_;
  Relaxed<std::uint8_t> skipped_reads_;
  Relaxed<std::uint8_t> run_;         ///< its length, up to one more than a request's
  Relaxed<std::uint8_t> run_pushes_;  ///< made before waits
  Relaxed<bool> needs_push_;          ///< Nagle's algorithm may hold its last write
  Relaxed<bool> needs_ack_;           ///< the kernel may be delaying the ACK for what was read
  RequestLength request_;
  Relaxed<std::uint8_t> reader_;  ///< the tag of the thread that last read; 0 if none has

  Relaxed<std::uint8_t> closes_;
  Relaxed<bool> has_answered_;  ///< a write has followed a read, from which on the kernel delays ACKs
  Relaxed<bool> hears_peer_;    ///< data arrived between the last two samples
  enum class Opening : std::uint8_t { unasked, granted, refused };
  Relaxed<Opening> opening_;
  Relaxed<std::uint8_t> pauses_;  ///< that were sampled in vain
  Relaxed<bool> duplex_;
  Relaxed<bool> queue_is_short_;
  Relaxed<bool> queue_is_stuck_;
  Relaxed<Time> last_call_time_;
  Relaxed<Time> last_write_time_;
  Relaxed<Time> last_sample_time_;
};

}  // namespace nagle::adaptive
