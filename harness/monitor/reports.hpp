// Collects the library's reports from a whole process tree. Unlike polling, they miss no connection, however short.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "monitor/connection.hpp"
#include "support/allowance.hpp"
#include "support/descriptor.hpp"
#include "support/environment.hpp"
#include "tcp/report.hpp"
#include "tcp/sample.hpp"

namespace nagle {

/// A private temporary file for reports, removed with its owner.
class ReportFile {
 public:
  ReportFile();
  ~ReportFile();

  /// Makes the library in a child, and in its descendants, report here.
  void announce(EnvironmentChanges& environment) const;

  /// One report for each connection, in order of first appearance: the most advanced one, if processes shared it.
  [[nodiscard]] std::vector<Report> read() const;
  /// The same, one at a time, so that they need not all be in memory.
  void visit(const std::function<void(const Report&)>& visitor) const;

 private:
  std::string path_;
  Descriptor file_;
};

/// Takes reports while a command runs, for however long. It is a FIFO, so nothing piles up if this process is killed.
class ReportPipe {
 public:
  /// If it cannot be made, there are no reports.
  ReportPipe();
  ~ReportPipe() { close(); }

  void announce(EnvironmentChanges& environment) const;

  /// The reports since the last call. If they come so fast that making them would slow the command, the pipe closes.
  [[nodiscard]] std::vector<Report> take();
  /// Whether reports may have been lost.
  [[nodiscard]] bool has_gaps() const { return has_gaps_; }
  void close();

 private:
  std::string path_;
  Descriptor pipe_;
  std::size_t capacity_ = 0;  ///< in reports
  Allowance allowance_{400, 2000};
  bool has_gaps_ = false;
};

/// Whether the handshake was ever completed.
inline bool has_connected(const tcp_info& info) { return info.tcpi_segs_in != 0 && info.tcpi_rtt != 0; }

/// The connection as it was when the report was made.
Sample sample_of(const Report& report);

/// What the library would have reported of a connection that the monitor has followed to its end.
Report report_of(const Connection& connection);

/// Whether Report::timeouts() means anything on this kernel.
bool kernel_counts_timeouts();

/// Payload that the program handed over: sent once or more, or still queued when the report was made.
std::uint64_t payload_sent(const tcp_info& info);
std::uint64_t payload_received(const tcp_info& info);

}  // namespace nagle
