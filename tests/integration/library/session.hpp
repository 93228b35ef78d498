// Runs tests/programs/host under the library, and plays its peer without it.
//
// NAGLE_TEST_TARGET names another build directory to take the library and the host from, and NAGLE_TEST_EMULATOR the
// command that runs its programs.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>

#include "support/descriptor.hpp"
#include "support/process.hpp"
#include "support/shell.hpp"
#include "sys/tcp.hpp"

namespace nagle::test {

/// Both modes, with a deadline so far off that it cannot hide a missing flush.
inline constexpr const char* kBuffer = "coalesce=buffer,coalesce_delay=60s";
inline constexpr const char* kCork = "coalesce=cork,coalesce_delay=60s";
/// Beside this delay even loopback's round trip is long, so a stream is left to Nagle's algorithm.
inline constexpr const char* kNagleIsEnough = "coalesce=cork,coalesce_delay=16us";
inline constexpr const char* kNoPolicy = "";

std::string target_path(const std::string& relative);

inline std::ptrdiff_t lines_in(const std::string& text) { return std::ranges::count(text, '\n'); }

/// A test's name for a parameter that is a policy.
std::string name_for(const std::string& text);
struct NameOfParameter {
  std::string operator()(const testing::TestParamInfo<const char*>& info) const { return name_for(info.param); }
};

/// The other end of the host's connection.
class Peer {
 public:
  explicit Peer(Descriptor socket) : socket_(std::move(socket)) {}

  /// Reads until `total` bytes have come in all. False if the stream ends, or nothing comes for 20 s.
  bool receive(std::size_t total);
  /// Reads what has come and what follows within `patience`, and returns the total.
  std::size_t received_soon(std::chrono::milliseconds patience = std::chrono::milliseconds(30));
  /// Reads to the end, and returns the total.
  std::size_t receive_all();

  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  [[nodiscard]] bool was_reset() const { return was_reset_; }
  /// Whether exactly the first `total` bytes of the host's stream came, and then its end.
  testing::AssertionResult got_stream(std::size_t total);

  void send(std::string_view bytes) const;
  void reset();
  void close() { socket_.close(); }
  [[nodiscard]] tcp_info info() const;
  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  bool read_some(std::chrono::milliseconds patience);

  Descriptor socket_;
  std::string bytes_;
  bool was_reset_ = false;
};

/// On loopback, for IPv4 and IPv6 alike.
class Listener {
 public:
  explicit Listener(int receive_buffer = 0);
  [[nodiscard]] int port() const { return port_; }
  [[nodiscard]] Peer accept() const;

 private:
  Descriptor v4_;
  Descriptor v6_;
  int port_ = 0;
};

Peer connect_to(int port);

struct Launch {
  EnvironmentChanges environment{};
  std::string config{};
  int receive_buffer = 0;  ///< the peer's
  /// Descriptors that replace the host's streams.
  int input = -1;
  int output = -1;
  int errors = -1;
};

class Session {
 public:
  /// In `script` and the config, PORT stands for the port that peer() accepts on, and HERE for a scratch directory.
  Session(const std::string& policy, const std::string& script, Launch launch = {});

  Peer& peer();
  /// The host's next line; empty if it has ended.
  std::string line();
  /// Fails the test unless the host has reached a `pause` step, having said nothing else.
  void await_pause() { ASSERT_EQ(line(), "paused"); }
  void resume();
  /// At a `say-descriptor` step: a copy of the host's socket, which outlives the host.
  [[nodiscard]] Descriptor borrow_socket();
  /// Waits for the host's end. `out` has the lines that were not yet taken, joined by spaces.
  Result finish();

  [[nodiscard]] pid_t pid() const { return child_->pid(); }
  [[nodiscard]] const Scratch& scratch() const { return scratch_; }

 private:
  [[nodiscard]] std::string expand(std::string text) const;

  Scratch scratch_;
  Listener listener_;
  Pipe input_;
  Pipe output_;
  Descriptor errors_ = memory_file();
  std::optional<Child> child_;
  std::optional<Peer> peer_;
};

/// What the host says, for a script that needs nothing of its peer.
std::string said(const std::string& policy, const std::string& script, Launch launch = {});

/// Linux can from 5.15 on.
inline bool kernel_can_unlock_buffers() { return said("off", "socket kernel:buf_lock") != "ENOPROTOOPT"; }

/// The host ended well, having said just this and nothing on stderr.
testing::AssertionResult ended_saying(Session& session, const std::string& lines = "");

}  // namespace nagle::test
