#include "socket/report.hpp"

#include <sys/stat.h>

#include <new>

#include "runtime/log.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/spare_stack.hpp"
#include "sys/kernel.hpp"
#include "tcp/option.hpp"
#include "tcp/report.hpp"

namespace nagle::report {
namespace {

constinit SparseArray<Report> reports;
/// `nagle` removes its file when reports come too fast, and when it ends before this process.
constinit Relaxed<bool> reader_has_gone;

bool has_reader() { return !process::start().report.empty() && !reader_has_gone; }

/// Null if nobody is listening.
Report* report_of(const Socket& socket) { return reports.find(socket.index()); }

template <std::size_t Size>
void copy_text(std::string_view text, std::array<char, Size>& field) {
  field = {};
  std::ranges::copy(first(text, Size - 1), field.begin());
}

Message name_of(Socket& socket, int fd, const Report& report) {
  const LockGuard guard(socket.lock());
  Message line = Message::of("fd ", fd);
  if (report.peer.port != 0) {
    line.add(report.direction == Direction::out ? " to " : " from ", report.peer.print());
    if (report.host.front() != 0) line.add(" (", first(report.host.data(), 100), ')');
  } else if (socket.role() == Role::listener) {
    line.add(" listening");
  }
  return line;
}

void fill_in(Report& report, const Socket& socket, int fd, const LockGuard& /*guard*/) {
  report.pid = process::id();
  report.time = now();
  report.cookie = identity_of(fd);
  if (struct stat64 status{}; fstat64(fd, &status) == 0) report.inode = status.st_ino;
  copy_text(process::start().program, report.program);
  if (report.local.port == 0) report.local = local_endpoint(fd).value_or(Endpoint{});
  report.send_buffer = kernel::get_option(fd, SOL_SOCKET, SO_SNDBUF).value_or(0);
  report.receive_buffer = kernel::get_option(fd, SOL_SOCKET, SO_RCVBUF).value_or(0);
  for (const Option& option : kOptions) {
    if (option.timing == Timing::udp || option.timing == Timing::listener) continue;
    OptionReport entry = report.options.get(option.key);
    if (option.type == Type::integer && !entry.policy.is_set() && !entry.asked.is_set()) continue;
    if (!entry.policy.is_set()) entry.policy = socket.policy()[option.key];
    // Reading quickack tells only what the kernel last made of it.
    if (option.timing == Timing::library || option.timing == Timing::every_read) {
      if (!entry.granted.is_set() && entry.policy.is_set()) entry.granted = entry.policy;
    } else {
      entry.granted = read_option(fd, option);
    }
    report.options.put(option.key, entry);
  }
  auto length = static_cast<socklen_t>(report.raw_info.size());
  kernel::call(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, report.raw_info.data(), &length);
}

void append_to_file(Report& report, Socket& socket, int fd, Moment moment) {
  const kernel::File file(process::start().report.data(), O_WRONLY | O_APPEND | O_NOFOLLOW);
  if (file.error() == ENOENT || file.error() == ENXIO) reader_has_gone = true;
  if (!file) return;
  Report copy;
  {
    const LockGuard guard(socket.lock());
    // If the socket was closed unseen, the number now means something else.
    if (moment == Moment::end && report.cookie != identity_of(fd)) return;
    fill_in(report, socket, fd, guard);
    copy = report;
  }
  copy.final = moment == Moment::end;
  write_harmlessly(file.fd(), {reinterpret_cast<const char*>(&copy), sizeof(Report)});
}

void note_option(Socket& socket, int fd, const Option& option, const OptionReport& entry, std::string_view evidence) {
  Message text = Message::of(option.name, ": ");
  if (entry.asked.is_set()) text.add("asked ", print_value(option, entry.asked), ", ");
  text.add("set ", print_value(option, entry.policy));
  if (entry.granted.is_set()) text.add(", granted ", print_value(option, entry.granted));
  if (!evidence.empty()) text.add(" (auto: ", evidence, ')');
  note(socket, fd, text);
}

}  // namespace

bool enabled() { return log::enabled() || has_reader(); }

void reset(Socket& socket) {
  if (Report* report = enabled() ? reports.at(socket.index()) : nullptr) {
    const LockGuard guard(socket.lock());
    new (report) Report;
  }
}

void note(Socket& socket, int fd, std::string_view text, std::string_view more) {
  const Report* report = report_of(socket);
  if (report == nullptr || !log::enabled()) return;
  on_spare_stack([&] { log::note(name_of(socket, fd, *report).add(": ", text, more)); });
}

void opened(Socket& socket, int fd, Direction direction, const Endpoint& peer, std::string_view host) {
  Report* report = report_of(socket);
  if (report == nullptr) return;
  {
    const LockGuard guard(socket.lock());
    report->opened = now();
    report->direction = direction;
    report->local = {};
    report->peer = peer;
    copy_text(host, report->host);
  }
  if (log::enabled()) on_spare_stack([&] { note(socket, fd, "policy ", print_settings(socket.policy())); });
}

void policy_changed(Socket& socket, int fd, const Settings& before) {
  Report* report = report_of(socket);
  if (report == nullptr) return;
  {
    const LockGuard guard(socket.lock());
    for (const Option& option : kOptions) {
      if (is_watched(option.key) && before[option.key] != socket.policy()[option.key])
        report->options.put(option.key, {});
    }
  }
  if (log::enabled()) on_spare_stack([&] { note(socket, fd, "policy changed to ", print_settings(socket.policy())); });
}

void asked(Socket& socket, const Option& option, const Value& value) {
  Report* report = report_of(socket);
  if (report == nullptr || !value.is_set()) return;
  const LockGuard guard(socket.lock());
  report->options.put(option.key, &OptionReport::asked, value);
}

void applied(Socket& socket, int fd, const Option& option, const Value& value, const Value& granted,
             std::string_view evidence) {
  Report* report = report_of(socket);
  if (report == nullptr) return;
  OptionReport entry;
  {
    const LockGuard guard(socket.lock());
    // `auto`'s pacing ceiling comes and goes, so only the log tells of it.
    const bool is_kept = option.key != Key::max_rate || evidence.empty();
    entry = {is_kept ? report->options.get(option.key).asked : Value{}, value, granted};
    if (is_kept) report->options.put(option.key, entry);
  }
  if (log::enabled()) on_spare_stack([&] { note_option(socket, fd, option, entry, evidence); });
}

void refused(const Socket& socket, Key key) {
  if (Report* report = report_of(socket)) report->options.put(key, &OptionReport::granted, Value::of(kUnlimited));
}

void count(Socket& socket, std::uint32_t Report::*cures) {
  Report* report = report_of(socket);
  if (report == nullptr) return;
  const LockGuard guard(socket.lock());
  report->*cures += 1;
}

void publish(Socket& socket, int fd, Moment moment) {
  Report* report = report_of(socket);
  // A cut clears the kernel's counters, so the report from just before it is the last.
  if (report != nullptr && has_reader() && socket.role() == Role::connected && !socket.has(Fact::timed_out)) {
    on_spare_stack([&] { append_to_file(*report, socket, fd, moment); });
  }
}

}  // namespace nagle::report
