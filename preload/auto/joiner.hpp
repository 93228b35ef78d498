// Turns Nagle's algorithm on while a program that set TCP_NODELAY sends a one-way stream, and gives TCP_NODELAY back.
//
// Threads share this state without a lock, since a race only misjudges a stream. The option itself changes under the
// socket's lock, and the Facts `asked_nodelay` and `nodelay` say whether it is owed.
#pragma once

#include <optional>
#include <string_view>

#include "auto/stream.hpp"
#include "auto/turn.hpp"
#include "socket/socket.hpp"

namespace nagle::adaptive {

class Joiner {
 public:
  void reset() { stream_.reset(); }

  /// Whether any stream of this process has been joined since the last call. If so, the caller must end them all.
  static bool any_to_end();
  static bool any() { return any_joined_; }

  /// Returns whether check_input must follow the write.
  [[gnu::always_inline]] bool before_write(Socket& socket, int fd, std::size_t size) {
    return stream_.count(size) && time_write(socket, fd);
  }
  /// If the process dies with input unread, the kernel resets the connection and drops what it holds. So nothing is
  /// held while there is any.
  void check_input(Socket& socket, int fd);

  [[nodiscard]] bool is_on() const { return stream_.is_on(); }
  void before_read(Socket& socket, int fd, int flags);
  [[gnu::always_inline]] void after_read(Socket& socket, int fd, std::size_t size) {
    if (stream_.is_on() || stream_.may_be_receipt(size)) return judge_input(socket, fd, size);
    stream_.end();
    stream_.was_answered();
  }
  /// Ends a stream whose writer has paused. Otherwise returns when to ask again.
  std::optional<Time> check_pause(Socket& socket, int fd, Time time);

  /// Ends the run of writes, and gives TCP_NODELAY back if it is owed. The log gets the reason.
  void end(Socket& socket, int fd, std::string_view reason);

 private:
  bool time_write(Socket& socket, int fd);
  void judge_input(Socket& socket, int fd, std::size_t size);
  void begin(Socket& socket, int fd);
  static bool take_nodelay(Socket& socket, int fd);

  static inline constinit std::atomic<bool> any_joined_{false};

  Stream stream_;
  Relaxed<Time> next_check_;  ///< for unread input
};

}  // namespace nagle::adaptive
