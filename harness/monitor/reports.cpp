#include "monitor/reports.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <tuple>
#include <unordered_map>

#include "support/failure.hpp"

namespace nagle {
namespace {

bool in_state(const tcp_info& info, std::initializer_list<TcpState> states) {
  return std::ranges::find(states, TcpState{info.tcpi_state}) != states.end();
}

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

Sample sample_of(const Report& report) {
  const auto granted = [&report](Key key) -> const Value& { return report.options.at(index_of(key)).granted; };
  const auto buffer = [&granted](Key key, std::int32_t size) {
    return SocketBuffer{static_cast<std::uint32_t>(size), granted(key).is_set() && granted(key).number != kAutotune};
  };
  return {.info = report.info(),
          .congestion = CongestionName::of(granted(Key::congestion).name.data()),
          .tos = static_cast<int>(granted(Key::tos).number),
          .send_buffer = buffer(Key::sndbuf, report.send_buffer),
          .receive_buffer = buffer(Key::rcvbuf, report.receive_buffer)};
}

bool kernel_counts_timeouts() {
  constexpr socklen_t kLengthWithTimeouts = 248;  // of tcp_info, from Linux 6.7
  const Descriptor trial(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  Report report;
  auto length = static_cast<socklen_t>(report.raw_info.size());
  return getsockopt(trial.get(), IPPROTO_TCP, TCP_INFO, report.raw_info.data(), &length) == 0 &&
         length >= kLengthWithTimeouts;
}

std::uint64_t payload_sent(const tcp_info& info) {
  // The kernel counts a FIN as a byte.
  const bool fin_is_queued =
      info.tcpi_notsent_bytes > 0 && in_state(info, {TcpState::fin_wait1, TcpState::last_ack, TcpState::closing});
  return info.tcpi_bytes_sent - info.tcpi_bytes_retrans + info.tcpi_notsent_bytes - (fin_is_queued ? 1 : 0);
}

std::uint64_t payload_received(const tcp_info& info) {
  // A reset also ends in `closed`, without a FIN; then this is one byte short.
  const bool fin_came = info.tcpi_bytes_received > 0 &&
                        in_state(info, {TcpState::closed, TcpState::close_wait, TcpState::last_ack, TcpState::closing});
  return info.tcpi_bytes_received - (fin_came ? 1 : 0);
}

}  // namespace nagle
