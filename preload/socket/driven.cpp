#include "socket/driven.hpp"

#include "runtime/log.hpp"
#include "runtime/spare_stack.hpp"
#include "socket/report.hpp"
#include "sys/kernel.hpp"

namespace nagle {

Value OwnSocket::read(const Option& option) {
  return option.key == Key::tos && !socket_.has(Fact::marked) ? Value::of(0) : read_option(fd_, option);
}

Outcome OwnSocket::set(const Option& option, const Value& value) {
  // This is in the default policy, so it is worth a short cut. An MPTCP socket might refuse the call, too.
  if (option.key == Key::tos && value.number == 0 && read(option).number == 0) return {0, value};
  const std::optional<LockGuard> guard = option.key == Key::nagle ? socket_.lock_against_push() : std::nullopt;
  const Outcome outcome = apply_option(fd_, option, value);
  if (option.key == Key::nagle) socket_.set(Fact::nodelay, outcome.granted.number == 0);
  if (option.key == Key::tos) socket_.set(Fact::marked, outcome.granted.number != 0);
  return outcome;
}

void OwnSocket::changed(const Option& option, const Value& wanted, const Value& granted, std::string_view evidence) {
  report::applied(socket_, fd_, option, wanted, granted, evidence);
}

void OwnSocket::refused(Key key) { report::refused(socket_, key); }

void OwnSocket::warn(Key key, FunctionRef<Message()> text) {
  on_spare_stack([&] { log::warn(key, text()); });
}

void enforce(Socket& socket, int fd, const Option& option) {
  OwnSocket own(socket, fd);
  drive::enforce(own, socket.policy(), option);
}

void read_facts(Socket& socket, int fd) {
  const auto is_on = [fd](int name) { return kernel::get_option(fd, IPPROTO_TCP, name).value_or(0) != 0; };
  socket.set(Fact::nodelay, is_on(TCP_NODELAY));
  socket.set(Fact::own_cork, is_on(TCP_CORK));
  socket.set(Fact::own_low_water, is_on(TCP_NOTSENT_LOWAT));
  socket.set(Fact::marked);
}

void note_option(Socket& socket, const Option& option, const Value& asked) {
  switch (option.key) {
    case Key::nagle:
      socket.set(Fact::nodelay, asked.number == 0);
      socket.set(Fact::asked_nodelay, asked.number == 0);
      socket.set(Fact::asked_nagle, asked.number != 0);
      break;
    case Key::notsent_lowat: socket.set(Fact::own_low_water, asked.number != 0); break;
    case Key::congestion: socket.set(Fact::own_congestion); break;
    case Key::rcvbuf: socket.set(Fact::own_receive_buffer); break;
    case Key::tos:
      if (asked.number != 0) socket.set(Fact::marked);
      break;
    default: break;
  }
}

}  // namespace nagle
