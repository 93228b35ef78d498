// Keeps an exchange from waiting for a delayed ACK. It tells Pushes and Quickacks of the program's calls, and carries
// out what they decide.
//
// Threads share this state without a lock. A race costs a needless system call or one stall, never bytes.
#pragma once

#include "auto/pushes.hpp"
#include "auto/quickacks.hpp"
#include "auto/turn.hpp"
#include "socket/socket.hpp"

namespace nagle::adaptive {

/// How a write is made.
enum class Write : std::uint8_t {
  plain,
  compound,  ///< several writes in one call, as by sendfile or dprintf
  held,      ///< it joins a batch, or the program itself says that more follows
};

class StallGuard {
 public:
  void reset();

  /// Returns whether after_write must follow.
  [[gnu::always_inline]] bool before_write(Socket& socket, int fd, Write kind) {
    if (socket.has(Fact::stream_reads) || pushes_.has_stalled()) [[unlikely]]
      return before_write_to_unseen_reader(socket, fd, kind);
    acks_.wrote();
    return plan_push(socket, fd, kind);
  }
  void after_write(Socket& socket, int fd);

  [[gnu::always_inline]] void before_read(Socket& socket, int fd) {
    if (reader_ != thread_tag()) note_reader(socket);
    if (pushes_.may_stall() || acks_.is_due() || turn.unfinished == fd) finish_turn(socket, fd);
  }
  [[gnu::always_inline]] void after_read(Socket& socket, int fd, std::size_t size) {
    if (pushes_.may_stall() || acks_.is_withheld()) look_for_stall(socket, fd);
    pushes_.input_arrived();
    if (acks_.input_arrived(size)) turn.unfinished = fd;
  }

  /// The thread is about to wait for input, or goes on to another connection.
  void finish_turn(Socket& socket, int fd);

 private:
  [[gnu::always_inline]] bool plan_push(Socket& socket, int fd, Write kind) {
    turn.unfinished = Turn::kNone;
    if (writer_ != thread_tag()) note_writer(socket);
    if (kind == Write::held || !socket.needs_pushes()) return false;
    const Pushes::Push push = pushes_.is_in_stream() ? pushes_.wrote_in_stream() : count_request(socket, fd, kind);
    if (push != Pushes::Push::none) turn.unfinished = fd;
    pushes_now_ = push == Pushes::Push::at_once;
    return push == Pushes::Push::at_once;
  }
  Pushes::Push count_request(Socket& socket, int fd, Write kind);
  bool before_write_to_unseen_reader(Socket& socket, int fd, Write kind);
  void note_reader(Socket& socket);
  void note_writer(Socket& socket);
  void look_for_stall(Socket& socket, int fd);
  bool own_request_stalled(Socket& socket, int fd, Time time);
  bool answer_stalled(Socket& socket, int fd, Time time);
  void push_if_held(Socket& socket, int fd);

  Pushes pushes_;
  Quickacks acks_;
  Relaxed<std::uint8_t> reader_;  ///< the tag of the thread that last read; 0 if none has
  Relaxed<std::uint8_t> writer_;
  Relaxed<bool> pushes_now_;           ///< after the write that is being made
  Relaxed<std::uint8_t> segments_in_;  ///< the kernel's count, which stands in for reads that no hook sees
};

}  // namespace nagle::adaptive
