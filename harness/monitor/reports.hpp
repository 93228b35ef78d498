// Collects the library's reports from a whole process tree. Unlike polling, they miss no connection, however short.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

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

 private:
  std::string path_;
  Descriptor file_;
};

/// The connection as it was when the report was made.
Sample sample_of(const Report& report);

/// Whether Report::timeouts() means anything on this kernel.
bool kernel_counts_timeouts();

/// Payload that the program handed over: sent once or more, or still queued when the report was made.
std::uint64_t payload_sent(const tcp_info& info);
std::uint64_t payload_received(const tcp_info& info);

}  // namespace nagle
