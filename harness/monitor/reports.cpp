#include "monitor/reports.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <tuple>
#include <unordered_map>

#include "support/failure.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

bool in_state(const tcp_info& info, std::initializer_list<TcpState> states) {
  return std::ranges::find(states, TcpState{info.tcpi_state}) != states.end();
}

/// The bytes that a connection has moved, and whether it has ended.
using Advance = std::tuple<std::uint64_t, bool>;

Advance progress_of(const Report& report) {
  const tcp_info info = report.info();
  return {payload_sent(info) + info.tcpi_bytes_received, report.final};
}

std::vector<Report> reports_in(std::string_view bytes) {
  std::vector<Report> reports;
  for (std::size_t at = 0; at + sizeof(Report) <= bytes.size(); at += sizeof(Report)) {
    Report report;
    std::memcpy(static_cast<void*>(&report), &bytes[at], sizeof report);
    if (report.magic != Report::kMagic) break;
    report.program.back() = report.host.back() = 0;
    reports.push_back(report);
  }
  return reports;
}

/// At most `count` of a file's reports, from the one at `index` on.
std::vector<Report> reports_at(int file, std::size_t index, std::size_t count) {
  std::string bytes(count * sizeof(Report), '\0');
  const ssize_t length = pread(file, bytes.data(), bytes.size(), static_cast<off_t>(index * sizeof(Report)));
  bytes.resize(static_cast<std::size_t>(checked(length, "read the library's reports")));
  return reports_in(bytes);
}

}  // namespace

ReportFile::ReportFile() : path_(std::filesystem::absolute(std::filesystem::temp_directory_path() / "nagle-XXXXXX")) {
  const std::string what = "create " + path_;
  file_ = Descriptor(checked(mkostemp(path_.data(), O_CLOEXEC), what));
}

ReportFile::~ReportFile() { unlink(path_.c_str()); }

void ReportFile::announce(EnvironmentChanges& environment) const { environment[kReportVariable] = path_; }

std::vector<Report> ReportFile::read() const {
  std::vector<Report> reports;
  visit([&reports](const Report& report) { reports.push_back(report); });
  return reports;
}

void ReportFile::visit(const std::function<void(const Report&)>& visitor) const {
  struct Latest {
    std::size_t index;  ///< in the file
    Advance progress;
  };
  std::vector<Latest> connections;
  std::unordered_map<std::uint64_t, std::size_t> position_of;
  constexpr std::size_t kBatch = 256;
  std::size_t index = 0;
  for (std::vector<Report> batch; !(batch = reports_at(file_.get(), index, kBatch)).empty();) {
    for (const Report& report : batch) {
      const Latest latest{index++, progress_of(report)};
      const auto [entry, is_new] = position_of.try_emplace(report.cookie, connections.size());
      if (is_new) {
        connections.push_back(latest);
      } else if (latest.progress >= connections[entry->second].progress) {
        connections[entry->second] = latest;
      }
    }
  }
  for (const Latest& latest : connections) {
    for (const Report& report : reports_at(file_.get(), latest.index, 1)) visitor(report);
  }
}

ReportPipe::ReportPipe() {
  static_assert(sizeof(Report) <= PIPE_BUF, "the reports of several processes must not mix");
  std::error_code ignored;
  const std::filesystem::path directory = std::filesystem::temp_directory_path(ignored);
  std::random_device random;
  path_ = std::filesystem::absolute(directory, ignored) / fmt::format("nagle-{:x}{:x}", random(), random());
  if (directory.empty() || mkfifo(path_.c_str(), 0600) != 0) {
    has_gaps_ = true;
    return;
  }
  pipe_ = Descriptor(open(path_.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW));
  fcntl(pipe_.get(), F_SETPIPE_SZ, 1024 * 1024);
  const auto page = static_cast<std::size_t>(getpagesize());
  capacity_ = static_cast<std::size_t>(fcntl(pipe_.get(), F_GETPIPE_SZ)) / page * (page / sizeof(Report));
}

void ReportPipe::announce(EnvironmentChanges& environment) const {
  if (pipe_) environment[kReportVariable] = path_;
}

std::vector<Report> ReportPipe::take() {
  std::string bytes(static_cast<std::size_t>(kernel::queued(pipe_.get(), FIONREAD)), '\0');
  if (bytes.empty() || read(pipe_.get(), bytes.data(), bytes.size()) < 0) return {};
  std::vector<Report> reports = reports_in(bytes);
  allowance_.spend(static_cast<double>(reports.size()));
  if (!allowance_.remains()) close();
  has_gaps_ = has_gaps_ || !pipe_ || reports.size() >= capacity_;
  return reports;
}

void ReportPipe::close() {
  if (pipe_) unlink(path_.c_str());
  pipe_.close();
}

Sample sample_of(const Report& report) {
  const auto granted = [&report](Key key) { return report.options.get(key).granted; };
  const auto buffer = [&granted](Key key, std::int32_t size) {
    return SocketBuffer{static_cast<std::uint32_t>(size), granted(key).is_set() && granted(key).number != kAutotune};
  };
  return {.time = report.time,
          .info = report.info(),
          .congestion = CongestionName::of(granted(Key::congestion).name.data()),
          .peer = report.peer.address,
          .tos = static_cast<int>(granted(Key::tos).number),
          .send_buffer = buffer(Key::sndbuf, report.send_buffer),
          .receive_buffer = buffer(Key::rcvbuf, report.receive_buffer)};
}

Report report_of(const Connection& connection) {
  const Sample& sample = connection.last.sample;
  Report report;
  report.cookie = connection.cookie;
  report.inode = connection.descriptor.inode;
  report.local = connection.local;
  report.peer = connection.peer;
  if (connection.owner) connection.owner->name.copy(report.program.data(), report.program.size() - 1);
  report.final = connection.state == Connection::State::destroyed || connection.state == Connection::State::draining;
  report.send_buffer = static_cast<std::int32_t>(sample.send_buffer.size);
  report.receive_buffer = static_cast<std::int32_t>(sample.receive_buffer.size);
  const auto grant = [&report](Key key, const Value& value) { report.options.put(key, &OptionReport::granted, value); };
  grant(Key::congestion, Value::named(sample.congestion));
  grant(Key::tos, Value::of(sample.tos));
  grant(Key::sndbuf, Value::of(sample.send_buffer.fixed ? report.send_buffer / 2 : kAutotune));
  grant(Key::rcvbuf, Value::of(sample.receive_buffer.fixed ? report.receive_buffer / 2 : kAutotune));
  std::memcpy(report.raw_info.data(), &sample.info, std::min(sizeof sample.info, report.raw_info.size()));
  std::memcpy(&report.raw_info[Report::kTimeoutsOffset], &connection.timeouts, sizeof connection.timeouts);
  return report;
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
  const std::uint64_t sent = info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
  // Nothing more will leave. A disconnect also skips a window of sequence numbers, which then seem to be unsent.
  if (in_state(info, {TcpState::closed})) return sent;
  // The kernel counts a FIN as a byte.
  const bool fin_is_queued =
      info.tcpi_notsent_bytes > 0 && in_state(info, {TcpState::fin_wait1, TcpState::last_ack, TcpState::closing});
  return sent + info.tcpi_notsent_bytes - (fin_is_queued ? 1 : 0);
}

std::uint64_t payload_received(const tcp_info& info) {
  // A reset also ends in `closed`, without a FIN; then this is one byte short.
  const bool fin_came = info.tcpi_bytes_received > 0 &&
                        in_state(info, {TcpState::closed, TcpState::close_wait, TcpState::last_ack, TcpState::closing});
  return info.tcpi_bytes_received - (fin_came ? 1 : 0);
}

}  // namespace nagle
