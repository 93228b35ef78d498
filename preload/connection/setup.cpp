#include "connection/setup.hpp"

#include <unistd.h>

#include "coalesce/flush.hpp"
#include "connection/changes.hpp"
#include "connection/sharing.hpp"
#include "runtime/names.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"
#include "runtime/thread.hpp"
#include "socket/driven.hpp"
#include "socket/handshake.hpp"
#include "socket/outgoing.hpp"
#include "socket/read_back.hpp"
#include "socket/report.hpp"
#include "socket/udp.hpp"
#include "sys/errno.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

template <class Test>
void enforce_where(Socket& socket, int fd, Test applies) {
  const Settings& policy = socket.policy();
  for (const Option& option : kOptions) {
    const bool is_governed = policy[option.key].is_set() || option.key == Key::tos;
    if (is_governed && is_tcp_option(option) && applies(option)) enforce(socket, fd, option);
  }
}

/// Whether anything asks who the peer is.
bool needs_peer() { return rules::uniform() == nullptr || report::enabled(); }

[[gnu::noinline]] void choose_policy(Socket& socket, int fd, Direction direction, std::uint16_t port,
                                     const Endpoint& peer) {
  names::Name host = names::recall(peer.address);
  const bool resolved = !host.empty();
  if (!resolved) host.add(peer.address.print());
  socket.set_policy(rules::settings_for({.host = host, .peer = peer.address, .port = port, .direction = direction}));
  report::opened(socket, fd, direction, peer, resolved ? host.view() : "");
}

void start_layers(Connection& connection, int fd) {
  Socket& socket = connection.socket;
  const Coalesce mode = socket.policy().coalesce();
  if (mode != Coalesce::off) read_facts(socket, fd);
  connection.pending.set_mode(mode, fd);
  connection.stop_tracker(fd);
  socket.note_what_auto_may_do();
}

/// An idle thread makes libc and the kernel lock more, so it is left to a later write where that may never need it.
bool can_wait_for_thread(const Socket& socket, int fd) {
  const bool buffers = socket.policy().coalesce() == Coalesce::buffer && socket.sees_every_write();
  return !buffers && coalesce::nagle_joins_enough(socket, fd) && !blocks_a_signal();
}

/// For a socket whose handshake is over. Without a `direction` it was made elsewhere.
void take_over(Connection& connection, int fd, std::optional<Direction> direction) {
  const bool is_accepted = direction == Direction::in;
  if (needs_peer() || (!is_accepted && connection.socket.policy().binds())) {
    const Endpoint peer = peer_endpoint(fd).value_or(Endpoint{});
    const std::uint16_t local_port = local_endpoint(fd).value_or(Endpoint{}).port;
    if (!direction) direction = guess_direction(local_port, peer.port);
    choose_policy(connection.socket, fd, *direction, direction == Direction::in ? local_port : peer.port, peer);
    if (direction == Direction::out) outgoing::review(connection.socket, fd);
  }
  start_layers(connection, fd);
  claim_thread(connection.socket, fd, is_accepted ? thread::Caller::sets_up : thread::Caller::anything);
  enforce_where(connection.socket, fd, suits_open_connection);
  connection.socket.set_role(Role::connected);
  report::publish(connection.socket, fd, report::Moment::start);
  steer::opened(connection.socket, fd);
  changes::check_late(connection.socket);
}

/// Gives `fd` a new record, unless another thread was first.
Connection* enter(int fd) {
  changes::catch_up();
  const Settings* uniform = rules::uniform();
  Connection* connection = Connection::create();
  if (connection == nullptr) return nullptr;
  note_standard_stream(connection->socket, fd);
  if (uniform != nullptr) connection->socket.set_policy(*uniform);
  if (rules::may_buffer()) coalesce::OwnerThread::enable();
  const bool entered = table::put_if(fd, Slot{}, Slot::followed(*connection));
  connection->socket.release();
  return entered ? connection : nullptr;
}

void prepare_listener(Socket& listener, int fd) {
  Subject subject{.direction = Direction::in};
  if (const std::optional<Endpoint> local = local_endpoint(fd); local && local->port != 0) subject.port = local->port;
  listener.set_policy(rules::settings_for(subject));
  listener.set_role(Role::listener);
  enforce_where(listener, fd, suits_listener);
  changes::check_late(listener);
}

/// Nobody knows yet whether the socket will listen or connect. One that asks for a port is taken for a listener.
void before_bind(Socket& socket, int fd, const Endpoint& local) {
  Subject subject;
  if (local.port != 0) subject = {.port = local.port, .direction = Direction::in};
  OwnSocket own(socket, fd);
  for (const Option& option : kOptions) {
    if (option.timing == Timing::before_bind && rules::writes(option.key) && process::may_act())
      drive::enforce(own, rules::settings_for(subject), option);
  }
}

void enter_udp(int fd) {
  table::put_if(fd, Slot{}, Slot::udp());
  changes::catch_up();
  udp::govern(fd);
}

/// For a call that gives a UDP socket an address, which a rule may ask about.
ssize_t address_udp_with(int fd, Call call) {
  const ssize_t result = call();
  if (result == 0) udp::govern(fd);
  return result;
}

void adopt(int fd) {
  Connection* connection = enter(fd);
  if (connection == nullptr) return;
  connection->socket.mark_shared();  // whoever made it may still have it
  read_facts(connection->socket, fd);
  connection->socket.set(Fact::asked_nodelay, connection->socket.has(Fact::nodelay));
  const TcpState state = state_of(fd);
  if (state == TcpState::listening) {
    prepare_listener(connection->socket, fd);
  } else if (state != TcpState::closed) {
    take_over(*connection, fd, std::nullopt);
  }
}

void before_connect(Connection& connection, int fd, const Endpoint& peer) {
  Socket& socket = connection.socket;
  // On a second attempt the settings may differ, and a duplicate that was found to need no work would bypass them.
  if (socket.role() == Role::connected && connection.descriptors > 1) socket.set(Fact::unhooked_writes);
  changes::catch_up();
  socket.set(Fact::timed_out, false);
  needs_peer() ? choose_policy(socket, fd, Direction::out, peer.port, peer)
               : socket.set_policy(rules::settings_for({}));
  start_layers(connection, fd);
  enforce_where(socket, fd, [](const Option& option) {
    return option.timing != Timing::after_connect && option.timing != Timing::listener;
  });
  socket.set_role(Role::connected);
  table::put_if(fd, Slot::followed(connection).as_plain(), Slot::followed(connection));
}

}  // namespace

void claim_thread(Socket& socket, int fd, thread::Caller caller) {
  const bool needs_it = socket.policy().coalesce() != Coalesce::off || steer::needs_thread_at_once(socket);
  if (!needs_it || socket.has(Fact::uses_thread) || Socket::indexes().is_inherited(socket.index()) ||
      can_wait_for_thread(socket, fd))
    return;
  socket.set(Fact::uses_thread);
  thread::add_user(caller);
}

int created_socket(int fd, int domain, int type, int protocol) {
  const FileKind kind = kind_of_socket(domain, type, protocol);
  if (fd < 0 || kind == FileKind::other || !process::may_act()) return fd;
  kind == FileKind::udp ? enter_udp(fd) : static_cast<void>(enter(fd));
  return fd;
}

Slot examine(int fd) {
  const Slot slot = table::peek(fd);
  if (slot.is_known()) return slot;
  if (fd < 0 || !process::may_act()) return Slot::other();
  switch (kind_of(fd)) {
    case FileKind::closed: return Slot::other();
    case FileKind::storage: table::put_if(fd, slot, Slot::storage()); break;
    case FileKind::pipe: table::put_if(fd, slot, Slot::pipe()); break;
    case FileKind::other: table::put_if(fd, slot, Slot::other()); break;
    case FileKind::udp: enter_udp(fd); break;
    case FileKind::tcp: adopt(fd); break;
  }
  return table::peek(fd);
}

Connection* follow(int fd) {
  const Slot slot = examine(fd);
  Connection* connection = slot.connection();
  if (slot.is_plain() || connection == nullptr || process::sandboxed || connection->socket.role() == Role::listener)
    return nullptr;
  changes::catch_up();
  if (connection->socket.role() == Role::unconnected) {
    // io_uring, a raw system call or another process may have connected it.
    if (!peer_endpoint(fd) || !process::may_act()) return nullptr;
    read_facts(connection->socket, fd);
    take_over(*connection, fd, Direction::out);
  }
  if (handshake::borrows_timeout(connection->socket)) [[unlikely]] {
    // A call that blocks would outlast the handshake.
    would_block(fd) ? handshake::hand_over(connection->socket, fd) : handshake::settle(connection->socket, fd);
    if (handshake::borrows_timeout(connection->socket)) return connection;
  }
  const Settings& policy = connection->socket.policy();
  if (policy.adaptive && connection->tracker() == nullptr) connection->start_tracker();
  if (Connection::has_other_layer(policy)) return connection;
  if (policy.adaptive) {
    connection->socket.set(Fact::auto_alone, connection->pending.error() == 0);
    // Whoever changes the policy clears that Fact afterwards, so one of the two sees the other.
    if (&connection->socket.policy() != &policy) connection->socket.set(Fact::auto_alone, false);
    return connection;
  }
  // A tracker outlasts a change of policy, and may still owe an option.
  if (connection->tracker() != nullptr) return connection;
  // Under a supervisor the policy can change, which only a call that comes this way would notice.
  if (rules::page() == nullptr) table::put_if(fd, slot, slot.as_plain());
  return nullptr;
}

ssize_t connect_with(int fd, const sockaddr* address, socklen_t length, Call call, std::optional<std::size_t> payload) {
  const Slot slot = process::sandboxed ? Slot{} : examine(fd);
  Connection* connection = slot.connection();
  if (connection == nullptr) return slot.is_udp() ? address_udp_with(fd, call) : call();
  Socket& socket = connection->socket;
  coalesce::flush_or_reset(connection->pending);  // AF_UNSPEC disconnects
  const std::optional<Endpoint> peer = is_address(address) ? Endpoint::from(address, length) : std::nullopt;
  // Programs also call connect to ask how a handshake is going.
  const bool is_first = socket.role() == Role::unconnected && socket.is_private();
  if (!peer || (!is_first && state_of(fd) != TcpState::closed) || !process::may_act()) {
    const ssize_t result = call();
    handshake::settle(socket, fd);
    return result;
  }

  handshake::settle(socket, fd);  // that of an earlier attempt
  before_connect(*connection, fd, *peer);
  if (const int error = outgoing::bind_for(socket, fd, *peer)) {
    socket.set_role(Role::unconnected);  // so that every further attempt comes here too
    return fail_with(error);
  }
  const ssize_t result = handshake::start(socket, fd, payload, call);
  if (result >= 0 || errno == EINPROGRESS || errno == EINTR) {
    enforce_where(socket, fd, [](const Option& option) { return option.timing == Timing::after_connect; });
    claim_thread(socket, fd, thread::Caller::sets_up);
    report::publish(socket, fd, report::Moment::start);
    steer::opened(socket, fd);
    changes::check_late(socket);
  }
  return result;
}

void hand_over_handshakes() {
  if (!handshake::any_to_hand_over()) return;
  table::for_each_connection([](Connection& connection, int fd) { handshake::hand_over(connection.socket, fd); });
}

int bind_with(int fd, const sockaddr* address, socklen_t length, Call call) {
  const std::optional<Endpoint> local = is_address(address) ? Endpoint::from(address, length) : std::nullopt;
  const Slot slot = local && !process::sandboxed ? examine(fd) : Slot{};
  if (Connection* connection = slot.connection();
      connection != nullptr && connection->socket.role() == Role::unconnected)
    before_bind(connection->socket, fd, *local);
  return static_cast<int>(slot.is_udp() ? address_udp_with(fd, call) : call());
}

int listen_with(int fd, Call call) {
  Connection* listener = examine(fd).connection();
  if (listener == nullptr || listener->socket.role() == Role::connected || !process::may_act())
    return static_cast<int>(call());
  prepare_listener(listener->socket, fd);
  const auto result = static_cast<int>(call());
  if (result == 0) enforce(listener->socket, fd, option_of(Key::backlog));
  return result;
}

void accepted(int fd, const Connection& listener) {
  Connection* connection = process::may_act() ? enter(fd) : nullptr;
  if (connection == nullptr) return;
  connection->socket.inherit_facts(listener.socket);
  read_back::inherit(connection->socket, listener.socket);
  // With net.ipv4.tcp_reflect_tos, it has the mark of the peer's first packet.
  if (!connection->socket.policy().leaves_to_auto(Key::tos)) connection->socket.set(Fact::marked);
  take_over(*connection, fd, Direction::in);
}

}  // namespace nagle
