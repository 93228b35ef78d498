// Sets TCP_NOTSENT_LOWAT for the length of one wait for room. So no write, other wait or later process meets it.
#pragma once

#include <optional>

#include "socket/socket.hpp"
#include "sys/kernel.hpp"

namespace nagle::adaptive {

class ShortQueue {
 public:
  void reset() {
    is_short_ = false;
    has_written_ = true;
  }

  void wrote() { has_written_ = true; }

  /// For how much longer the queue may be short. The peer may not read again until the program has written what the
  /// long queue has room for, so that ends a second after the last write.
  std::optional<Duration> time_left(Time time) {
    if (has_written_) end_ = time + std::chrono::seconds{1};
    has_written_ = false;
    return time < end_.get() ? std::optional{end_.get() - time} : std::nullopt;
  }

  void shorten(int fd, int kib) {
    is_short_ = true;
    kernel::set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, kib * 1024);
  }
  /// Outside a wait, there is work to do only if a signal handler has jumped out of one.
  void restore(const Socket& socket, int fd) {
    if (!is_short_) return;
    is_short_ = false;
    // The policy may have changed during the wait.
    const auto usual = static_cast<int>(socket.policy().number_or(Key::notsent_lowat, 0));
    if (!socket.has(Fact::own_low_water)) kernel::set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, usual);
  }

 private:
  Relaxed<Time> end_;
  Relaxed<bool> is_short_;
  Relaxed<bool> has_written_;
};

}  // namespace nagle::adaptive
