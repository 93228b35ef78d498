#include "socket/ledger.hpp"

#include "runtime/log.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "sys/kernel.hpp"
#include "tcp/option.hpp"

namespace nagle::ledger {
namespace {

template <std::size_t Size>
void copy_text(std::string_view text, std::array<char, Size>& field) {
  field = {};
  std::ranges::copy(first(text, Size - 1), field.begin());
}

Message name_of(Connection& connection, int fd) {
  const Section section(connection.lock);
  const Report& ledger = *connection.ledger;
  Message name = Message::of("fd ", fd);
  if (ledger.peer.port == 0) return connection.role == Role::listener ? name.add(" listening") : name;
  name.add(ledger.direction == Direction::out ? " to " : " from ", ledger.peer.print());
  return ledger.host.front() == 0 ? name : name.add(" (", first(ledger.host.data(), 100), ')');
}

void fill_in(Report& report, const Connection& connection, int fd) {
  report.pid = process::id();
  report.cookie = identity_of(fd);
  copy_text(process::start().program, report.program);
  if (report.local.port == 0) report.local = local_endpoint(fd).value_or(Endpoint{});
  report.send_buffer = kernel::get_option(fd, SOL_SOCKET, SO_SNDBUF).value_or(0);
  report.receive_buffer = kernel::get_option(fd, SOL_SOCKET, SO_RCVBUF).value_or(0);
  for (const Option& option : kOptions) {
    OptionReport& entry = report.options[index_of(option.key)];
    if (!entry.policy.is_set()) entry.policy = connection.policy()[option.key];
    // Reading quickack tells only what the kernel last made of it.
    if (option.timing == Timing::library || option.timing == Timing::every_read) {
      if (!entry.granted.is_set() && entry.policy.is_set()) entry.granted = entry.policy;
    } else {
      entry.granted = read_option(fd, option);
    }
  }
  report.raw_info = kernel::get_option<decltype(report.raw_info)>(fd, IPPROTO_TCP, TCP_INFO).value_or(report.raw_info);
}

}  // namespace

void note(Connection& connection, int fd, std::string_view text) {
  if (connection.ledger != nullptr && log::enabled()) log::note(name_of(connection, fd).add(": ", text));
}

void opened(Connection& connection, int fd, Direction direction, const Endpoint& peer, std::string_view host) {
  if (connection.ledger == nullptr) return;
  {
    const Section section(connection.lock);
    connection.ledger->direction = direction;
    connection.ledger->local = {};
    connection.ledger->peer = peer;
    copy_text(host, connection.ledger->host);
  }
  note(connection, fd, Message::of("policy ", print_settings(connection.policy())));
}

void asked(Connection& connection, const Option& option, const Value& value) {
  if (connection.ledger == nullptr || !value.is_set()) return;
  const Section section(connection.lock);
  connection.ledger->options[index_of(option.key)].asked = value;
}

void applied(Connection& connection, int fd, const Option& option, const Value& value, const Value& granted,
             std::string_view evidence) {
  if (connection.ledger == nullptr) return;
  Message text = Message::of(option.name, ": ");
  {
    const Section section(connection.lock);
    OptionReport& entry = connection.ledger->options[index_of(option.key)];
    if (entry.asked.is_set()) text.add("asked ", print_value(option, entry.asked), ", ");
    entry.policy = value;
    entry.granted = granted;
  }
  text.add("set ", print_value(option, value));
  if (granted.is_set()) text.add(", granted ", print_value(option, granted));
  if (!evidence.empty()) text.add(" (auto: ", evidence, ')');
  note(connection, fd, text);
}

void report(Connection& connection, int fd, Moment moment) {
  const std::string_view path = process::start().report;
  if (connection.ledger == nullptr || path.empty() || connection.role != Role::connected) return;
  Report copy;
  {
    const Section section(connection.lock);
    // If the socket was closed unseen, the number now means something else.
    if (moment == Moment::end && connection.ledger->cookie != identity_of(fd)) return;
    fill_in(*connection.ledger, connection, fd);
    copy = *connection.ledger;
  }
  copy.final = moment == Moment::end;
  const kernel::File file(path.data(), O_WRONLY | O_APPEND | O_NOFOLLOW);
  if (file) write_harmlessly(file.fd(), {reinterpret_cast<const char*>(&copy), sizeof copy});
}

}  // namespace nagle::ledger
