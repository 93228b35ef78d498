#include "launch/reports.hpp"

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>
#include <tuple>
#include <unordered_map>

#include "support/failure.hpp"

namespace nagle {
namespace {

auto progress_of(const Report& report) {
  const tcp_info info = report.info();
  return std::tuple{payload_sent(info) + info.tcpi_bytes_received, report.final};
}

}  // namespace

ReportFile::ReportFile() : path_(std::filesystem::absolute(std::filesystem::temp_directory_path() / "nagle-XXXXXX")) {
  const std::string what = "create " + path_;
  file_ = Descriptor(checked(mkostemp(path_.data(), O_CLOEXEC), what));
}

ReportFile::~ReportFile() { unlink(path_.c_str()); }

void ReportFile::announce(EnvironmentChanges& environment) const { environment[kReportVariable] = path_; }

std::vector<Report> ReportFile::read() const {
  const std::string bytes = read_all(file_.get());
  std::vector<Report> reports;
  std::unordered_map<std::uint64_t, std::size_t> position_of;
  for (std::size_t at = 0; at + sizeof(Report) <= bytes.size(); at += sizeof(Report)) {
    Report report;
    std::memcpy(static_cast<void*>(&report), &bytes[at], sizeof report);
    if (report.magic != Report::kMagic) break;
    report.program.back() = report.host.back() = 0;
    const auto [entry, is_new] = position_of.try_emplace(report.cookie, reports.size());
    if (is_new) {
      reports.push_back(report);
    } else if (progress_of(report) >= progress_of(reports[entry->second])) {
      reports[entry->second] = report;
    }
  }
  return reports;
}

std::uint64_t payload_sent(const tcp_info& info) {
  // The queue's length counts a FIN that is waiting, so a closing connection can show one byte more.
  return info.tcpi_bytes_sent - info.tcpi_bytes_retrans + info.tcpi_notsent_bytes;
}

}  // namespace nagle
