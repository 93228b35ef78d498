#include "socket/govern.hpp"

#include "runtime/log.hpp"
#include "runtime/names.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"
#include "socket/ledger.hpp"
#include "sys/kernel.hpp"
#include "tcp/option.hpp"

namespace nagle::govern {
namespace {

bool is_automatic(const Connection& connection, Key key) {
  return connection.policy().adaptive && connection.policy()[key].state == Value::State::unset;
}

std::string_view standing_reason(Key key) {
  if (key == Key::tos) return "the program marks its packets as bulk";
  return key == Key::nagle ? "no request is to wait for a delayed ACK" : "a fixed size can become the limit";
}

void enforce(Connection& connection, int fd, const Option& option, std::string_view evidence = {}) {
  const bool automatic = is_automatic(connection, option.key);
  const Value value =
      automatic && option.key == Key::tos ? adapt::marking_for(read_option(fd, option)) : connection.wanted(option.key);
  if (!value.is_set()) return;
  const Outcome outcome = [&] {
    if (option.key != Key::nagle || !connection.follows_traffic()) return apply_option(fd, option, value);
    const Section section(connection.lock);
    return apply_option(fd, option, value);
  }();
  if (option.key == Key::nagle) connection.nagle_on = outcome.granted.number != 0;
  if (automatic && evidence.empty()) evidence = standing_reason(option.key);
  ledger::applied(connection, fd, option, value, outcome.granted, evidence);

  const std::optional<Message> shortfall = explain_shortfall(option, value, outcome);
  if (!shortfall) return;
  // A refusal of what `auto` does to every connection is no news; one of a cure that this connection needs is.
  if (automatic && option.key != Key::congestion) return log::note(*shortfall);
  log::warn(option.key, *shortfall);
}

template <class Test>
void enforce_where(Connection& connection, int fd, Test applies) {
  for (const Option& option : kOptions) {
    if (option.timing != Timing::library && applies(option)) enforce(connection, fd, option);
  }
}

void choose_settings(Connection& connection, int fd, Direction direction, std::uint16_t port, const Endpoint& peer) {
  const bool named = rules::uniform() == nullptr || connection.ledger != nullptr;
  const names::Name name = named ? names::recall(peer.address) : names::Name{};
  const Word address = named && name.empty() ? peer.address.print() : Word{};
  connection.settings = &rules::settings_for({.host = name.empty() ? address.view() : name.view(),
                                              .peer = peer.address,
                                              .port = port,
                                              .direction = direction});
  if (connection.follows_traffic()) {
    connection.identity = identity_of(fd);
    connection.nagle_on = kernel::get_option(fd, IPPROTO_TCP, TCP_NODELAY) == 0;
    connection.own_cork = kernel::get_option(fd, IPPROTO_TCP, TCP_CORK).value_or(0) != 0;
    connection.own_low_water = kernel::get_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT).value_or(0) != 0;
    connection.traffic.restart();
    if (connection.coalescing() == Coalesce::buffer) learn_default_low_water();
  }
  ledger::opened(connection, fd, direction, peer, name);
}

/// For a socket whose handshake is over. Without a `direction` it was made elsewhere.
void take_over(Connection& connection, int fd, std::optional<Direction> direction) {
  const Endpoint peer = peer_endpoint(fd).value_or(Endpoint{});
  const std::uint16_t local_port = local_endpoint(fd).value_or(Endpoint{}).port;
  if (!direction) direction = guess_direction(local_port, peer.port);
  choose_settings(connection, fd, *direction, direction == Direction::in ? local_port : peer.port, peer);
  enforce_where(connection, fd, [](const Option& option) { return option.key != Key::mss; });
  connection.role = Role::connected;
  ledger::report(connection, fd, ledger::Moment::start);
}

/// Gives `fd` a new record, unless another thread was first.
Connection* enter(int fd) {
  Connection* connection = records::create();
  if (connection == nullptr) return nullptr;
  // stdio writes to descriptors 0 to 2 without passing a hook.
  if (fd <= 2) connection->era = 0;
  connection->settings = rules::uniform();
  const bool entered = table::put_if(fd, Slot{}, Slot::followed(*connection));
  records::release(*connection);
  return entered ? connection : nullptr;
}

void adopt(int fd) {
  Connection* connection = enter(fd);
  if (connection == nullptr) return;
  connection->era = 0;  // whoever made it may still write to it
  const TcpState state = state_of(fd);
  if (state == TcpState::listening) {
    before_listen(*connection, fd);
  } else if (state != TcpState::closed) {
    take_over(*connection, fd, std::nullopt);
  }
}

}  // namespace

void created(int fd) { enter(fd); }

Slot examine(int fd) {
  const Slot slot = table::peek(fd);
  if (slot.is_known()) return slot;
  if (fd < 0 || !process::may_act()) return Slot::other();
  switch (kind_of(fd)) {
    case FileKind::closed: return Slot::other();
    case FileKind::storage: table::put_if(fd, slot, Slot::storage()); break;
    case FileKind::other: table::put_if(fd, slot, Slot::other()); break;
    case FileKind::tcp: adopt(fd); break;
  }
  return table::peek(fd);
}

Connection* follow(int fd) {
  const Slot slot = examine(fd);
  Connection* connection = slot.connection();
  if (slot.is_plain() || connection == nullptr || process::sandboxed || connection->role == Role::listener)
    return nullptr;
  if (connection->role == Role::unconnected) {
    // io_uring, a raw system call or another process may have connected it.
    if (!peer_endpoint(fd) || !process::may_act()) return nullptr;
    take_over(*connection, fd, Direction::out);
  }
  if (connection->follows_traffic()) return connection;
  table::put_if(fd, slot, slot.as_plain());
  return nullptr;
}

void before_connect(Connection& connection, int fd, const Endpoint& peer) {
  // On a second attempt the settings may differ, and a duplicate that was found to need no work would bypass them.
  if (connection.role == Role::connected && connection.descriptors > 1) connection.era = 0;
  choose_settings(connection, fd, Direction::out, peer.port, peer);
  enforce_where(connection, fd, [](const Option& option) { return option.timing != Timing::after_connect; });
  if (connection.follows_traffic()) connection.usual_signals = blocked_signals();
  connection.role = Role::connected;
  table::put_if(fd, Slot::followed(connection).as_plain(), Slot::followed(connection));
}

void after_connect(Connection& connection, int fd) {
  enforce_where(connection, fd, [](const Option& option) { return option.timing == Timing::after_connect; });
  ledger::report(connection, fd, ledger::Moment::start);
}

void before_listen(Connection& listener, int fd) {
  Subject subject{.direction = Direction::in};
  if (const std::optional<Endpoint> local = local_endpoint(fd); local && local->port != 0) subject.port = local->port;
  listener.settings = &rules::settings_for(subject);
  listener.role = Role::listener;
  enforce_where(listener, fd, [](const Option& option) { return option.timing == Timing::handshake; });
}

void accepted(int fd) {
  Connection* connection = process::may_act() ? enter(fd) : nullptr;
  if (connection == nullptr) return;
  take_over(*connection, fd, Direction::in);
  if (connection->follows_traffic()) connection->usual_signals = blocked_signals();
}

void option_was_set(Connection& connection, int fd, int level, int name, const void* data, socklen_t length) {
  const Option* option = option_for(level, name);
  if (option == nullptr) return;
  const Value asked = requested_value(*option, name, data, length);
  if (option->key == Key::notsent_lowat) connection.own_low_water = asked.number != 0;
  if (option->key == Key::nagle) connection.nagle_on = asked.number != 0;
  ledger::asked(connection, *option, asked);
  // Accepted sockets inherit the listener's options, and a rule that is not the listener's may govern them.
  if (connection.role == Role::listener && option->timing != Timing::handshake && rules::uniform() == nullptr) return;
  enforce(connection, fd, *option);
  if (option->key == Key::tos) enforce(connection, fd, option_of(Key::priority));
}

void decided(Connection& connection, int fd, Key key, std::string_view evidence) {
  if (!is_automatic(connection, key) || (key == Key::notsent_lowat && connection.own_low_water)) return;
  const Option& option = option_of(key);
  const Value value = connection.wanted(key);
  if (value.is_set() && option.timing != Timing::library) return enforce(connection, fd, option, evidence);
  if (key == Key::notsent_lowat) kernel::set_option(fd, option.level, option.number, 0);
  ledger::applied(connection, fd, option, value, value, evidence);
}

void rearm_quickack(const Connection& connection, int fd) {
  // It also sends the ACK that is being delayed.
  if (connection.wanted(Key::quickack).number != 0) kernel::set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
}

}  // namespace nagle::govern
