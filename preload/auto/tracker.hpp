// `auto` inside a program: hands one connection's reads and writes to the parts that act on them.
//
// A write is counted before it is made. Most then need nothing afterwards, so their hook can end with the real call.
#pragma once

#include "auto/joiner.hpp"
#include "auto/sampler.hpp"
#include "auto/short_queue.hpp"
#include "auto/stall_guard.hpp"

namespace nagle::adaptive {

/// What is left to do once a write has been made.
struct AfterWrite {
  bool guard : 1 = false;
  bool check_input : 1 = false;
  bool sample : 1 = false;

  explicit operator bool() const { return guard || check_input || sample; }
};

struct CallTracker {
  void reset() {
    stalls.reset();
    joiner.reset();
    sampler.reset();
    queue.reset();
  }

  [[gnu::always_inline]] AfterWrite before_write(Socket& socket, int fd, std::size_t size, Write kind) {
    queue.restore(socket, fd);
    queue.wrote();
    sampler.before_write(socket, fd, size);
    return {.guard = stalls.before_write(socket, fd, kind),
            .check_input = socket.may_be_joined() && joiner.before_write(socket, fd, size),
            .sample = sampler.count(size)};
  }
  void after_write(Socket& socket, int fd, AfterWrite after) {
    if (after.guard) stalls.after_write(socket, fd);
    if (after.check_input) joiner.check_input(socket, fd);
    if (after.sample) sampler.sample_if_due(socket, fd);
  }

  [[gnu::always_inline]] void before_read(Socket& socket, int fd, int flags) {
    queue.restore(socket, fd);
    stalls.before_read(socket, fd);
    if (joiner.is_on()) joiner.before_read(socket, fd, flags);
  }
  [[gnu::always_inline]] void after_read(Socket& socket, int fd, std::size_t size) {
    stalls.after_read(socket, fd, size);
    if (socket.may_be_joined()) joiner.after_read(socket, fd, size);
    if (sampler.count(size)) sampler.sample_if_due(socket, fd);
  }

  StallGuard stalls;
  Sampler sampler;
  ShortQueue queue;
  Joiner joiner;
};

}  // namespace nagle::adaptive
