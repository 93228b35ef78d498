#include "socket/enforce.hpp"

#include <sys/single_threaded.h>

#include "control/auto.hpp"
#include "control/predicates.hpp"
#include "runtime/log.hpp"
#include "runtime/spare_stack.hpp"
#include "socket/report.hpp"
#include "sys/kernel.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

constexpr std::string_view kUnseenWrites = "writes that no hook sees could wait for a delayed ACK";

void enforce_marking(Socket& socket, int fd, const Option& option) {
  const Value& wanted = socket.policy()[Key::tos];
  if (wanted.is_set() && wanted.number != 0) return apply(socket, fd, option, wanted);
  if (!wanted.is_set() && !socket.is_automatic(Key::tos)) return;
  // Reading first spares an MPTCP socket a call that it may refuse.
  const int tos = socket.has(Fact::marked) ? static_cast<int>(read_option(fd, option).number) : 0;
  if (!wanted.is_set()) {
    if (marks_as_bulk(tos)) apply(socket, fd, option, Value::of(0), kBulkMarkEvidence);
  } else if (tos != 0) {
    apply(socket, fd, option, wanted);
  } else {
    report::applied(socket, fd, option, wanted, wanted, {});
  }
}

void enforce_nagle(Socket& socket, int fd, const Option& option) {
  const Value& wanted = socket.policy()[Key::nagle];
  if (!wanted.is_set()) return;
  if (!socket.policy().adaptive || wanted.number == 0) return apply(socket, fd, option, wanted);
  // A connection may be accepted where no hook sees it, and its writes would then not be pushed.
  if (socket.role() == Role::listener) return;
  if (socket.has(Fact::wants_nodelay) && (socket.has(Fact::stream_writes) || Socket::async_io())) {
    return apply(socket, fd, option, Value::of(0), kUnseenWrites);
  }
  // This is the default policy, so it spends no system call on reading the value back, and no lock: any rival's push
  // leaves the same value.
  if (socket.has(Fact::nodelay)) {
    socket.set(Fact::nodelay, false);
    socket.resume_nagle(fd);
  }
  report::applied(socket, fd, option, wanted, wanted, {});
}

}  // namespace

std::optional<LockGuard> lock_against_push(Socket& socket) {
  const Settings& policy = socket.policy();
  if (__libc_single_threaded != 0 || (!policy.adaptive && policy.coalesce() == Coalesce::off)) return std::nullopt;
  return std::optional<LockGuard>(std::in_place, socket.lock());
}

void apply(Socket& socket, int fd, const Option& option, const Value& value, std::string_view evidence) {
  Outcome outcome;
  if (option.key == Key::nagle) {
    const std::optional<LockGuard> guard = lock_against_push(socket);
    socket.set(Fact::nodelay, value.number == 0);
    outcome = apply_option(fd, option, value);
  } else {
    outcome = apply_option(fd, option, value);
  }
  if (option.key == Key::tos) socket.set(Fact::marked, outcome.granted.number != 0);
  report::applied(socket, fd, option, value, outcome.granted, evidence);
  if (falls_short(option, value, outcome))
    on_spare_stack([&] { log::warn(option.key, *explain_shortfall(option, value, outcome)); });
}

void enforce(Socket& socket, int fd, const Option& option) {
  if (option.key == Key::tos) return enforce_marking(socket, fd, option);
  if (option.key == Key::nagle) return enforce_nagle(socket, fd, option);
  if (const Value& wanted = socket.policy()[option.key]; wanted.is_set()) apply(socket, fd, option, wanted);
}

void read_facts(Socket& socket, int fd) {
  const auto is_on = [fd](int name) { return kernel::get_option(fd, IPPROTO_TCP, name).value_or(0) != 0; };
  socket.set(Fact::nodelay, is_on(TCP_NODELAY));
  if (socket.has(Fact::nodelay)) socket.set(Fact::wants_nodelay);
  socket.set(Fact::own_cork, is_on(TCP_CORK));
  socket.set(Fact::own_low_water, is_on(TCP_NOTSENT_LOWAT));
  socket.set(Fact::marked);
}

void note_option(Socket& socket, const Option& option, const Value& asked) {
  switch (option.key) {
    case Key::nagle:
      socket.set(Fact::nodelay, asked.number == 0);
      socket.set(Fact::wants_nodelay, asked.number == 0);
      break;
    case Key::notsent_lowat: socket.set(Fact::own_low_water, asked.number != 0); break;
    case Key::congestion: socket.set(Fact::own_congestion); break;
    case Key::tos:
      if (asked.number != 0) socket.set(Fact::marked);
      break;
    default: break;
  }
  report::asked(socket, option, asked);
}

void restore_nodelay(Socket& socket, int fd) {
  if (overrides_nodelay(socket)) apply(socket, fd, option_of(Key::nagle), Value::of(0), kUnseenWrites);
}

}  // namespace nagle
