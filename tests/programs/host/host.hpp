// A program for the library to live in. It performs the steps named on its command line, or in the file after `@`:
//
//   host connect:PORT set:nodelay:1 write:64:100 read close
//
// Everything that it sends continues one stream (support/stream.hpp), whichever call sends it.
#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "support/stream.hpp"

namespace host {

/// What follows a step's name, split at the colons.
struct Arguments {
  std::vector<std::string> words;

  [[nodiscard]] std::string text(std::size_t index, const std::string& fallback = "") const {
    return index < words.size() ? words[index] : fallback;
  }
  [[nodiscard]] long number(std::size_t index, long fallback = 0) const {
    return index < words.size() ? std::stol(words[index], nullptr, 0) : fallback;
  }
  [[nodiscard]] int integer(std::size_t index, int fallback = 0) const {
    return static_cast<int>(number(index, fallback));
  }
};

using Step = std::function<void(const Arguments&)>;
using Steps = std::map<std::string, Step>;

/// The descriptor that steps act on.
inline int fd = -1;
/// How much of the stream has been sent.
inline std::uint64_t sent = 0;
/// How much write-duplex and read-up-to have read.
inline std::uint64_t received = 0;

void add_socket_steps(Steps& steps);
void add_lookup_steps(Steps& steps);
void add_write_steps(Steps& steps);
void add_wait_steps(Steps& steps);
void add_descriptor_steps(Steps& steps);
void add_process_steps(Steps& steps);
void add_confinement_steps(Steps& steps);
void add_storm_steps(Steps& steps);

/// A system call that no hook sees.
long raw(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0);

/// A line on stdout, written with raw().
void say(const std::string& line);
/// Says "paused", and goes on at the next byte on stdin. The library cannot tell that it waits.
void pause_unseen();

/// Ends the program unless a call that the test relies on has worked.
long need(long result, const char* what);
/// Says the name of errno if the call failed.
long tell(long result);

/// Repeats `step` for so long, or until it returns false.
void repeat_for(std::chrono::milliseconds length, const std::function<bool()>& step);

/// Sends the next bytes of the stream with write().
void write_stream(std::size_t size);
void await_child(pid_t child);

/// A child that waits for its parent's word.
class WaitingChild {
 public:
  /// Forks. In the child it returns only once the parent has called go(), with the parent's `sent`.
  WaitingChild();

  [[nodiscard]] bool is_child() const { return pid_ == 0; }
  /// Returns the child's pid.
  pid_t go();

 private:
  std::array<int, 2> pipe_{};
  pid_t pid_ = -1;
};

}  // namespace host
