// An ssh that this process feeds and reads.
#pragma once

#include <vector>

#include "monitor/monitor.hpp"
#include "monitor/reports.hpp"
#include "tune/run.hpp"
#include "tune/ssh.hpp"

namespace nagle::tune {

/// How often a session's connection is read.
inline constexpr auto kTick = 40ms;

class Session {
 public:
  /// Starts `ssh` under `policy` alone. Its far command must print kReady first.
  Session(Command ssh, const std::string& policy);
  ~Session() { child_.send(SIGKILL); }

  [[nodiscard]] pid_t pid() const { return child_.pid(); }
  /// Whether ssh has closed its output.
  [[nodiscard]] bool ended() const { return ended_; }
  /// Payload that went into ssh, and that came out after kReady.
  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  [[nodiscard]] std::uint64_t received() const { return received_; }
  /// ssh's stderr.
  [[nodiscard]] std::string log() const { return read_all(log_.get()); }

  /// Whether kReady has come by `time`.
  bool await_login(Clock::time_point time);
  /// Until `time`, reads all that comes, and sends random bytes up to a total of `most`.
  void pump_until(Clock::time_point time, std::uint64_t most);
  void close_input() { input_.writer.close(); }
  /// Nothing if it still runs after `timeout`.
  std::optional<Exit> wait_for(Seconds timeout) { return child_.wait_for(timeout); }

  /// Reads the TCP connections of ssh and its proxies again.
  const std::list<Connection>& connections() { return monitor_.poll(); }
  /// Nothing unless the library saw the connection.
  [[nodiscard]] std::optional<SshConnection> describe(std::uint64_t cookie) const;

  /// After a plain close the kernel would go on sending what ssh had queued, into the next run. So this resets the
  /// connections or, where the system does not allow that, gives them until `deadline` to drain.
  void end(Clock::time_point deadline);

 private:
  [[nodiscard]] Command wired(Command ssh, const std::string& policy) const;
  std::string_view exchange(std::uint64_t most);

  Pipe input_;
  Pipe output_;
  Descriptor log_ = memory_file();
  ReportFile reports_;
  Child child_;
  Monitor monitor_;
  std::vector<char> buffer_;
  std::string greeting_;  ///< the end of what came before kReady
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  bool ready_ = false;
  bool ended_ = false;
};

}  // namespace nagle::tune
