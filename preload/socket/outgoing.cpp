#include "socket/outgoing.hpp"

#include "runtime/log.hpp"
#include "runtime/probe.hpp"
#include "runtime/rules.hpp"
#include "runtime/spare_stack.hpp"
#include "socket/report.hpp"
#include "sys/kernel.hpp"
#include "tcp/binding.hpp"

namespace nagle::outgoing {
namespace {

using log::Problem;

Address local_address(int fd) { return local_endpoint(fd).value_or(Endpoint{}).address; }

/// What the socket has for one of the two keys.
Value binding_of(int fd, Key key) { return key == Key::source ? Value::of(local_address(fd)) : bound_device(fd); }

void report_binding(Socket& socket, int fd) {
  for (const Key key : {Key::source, Key::interface}) {
    const Value& wanted = socket.policy()[key];
    if (wanted.is_set() && report::enabled())
      report::applied(socket, fd, option_of(key), wanted, binding_of(fd, key), {});
  }
}

/// Whether the program has chosen an address or a device itself.
bool has_own_binding(Socket& socket, int fd) {
  if (socket.has(Fact::bound_by_policy)) return false;
  const bool has_address = !local_address(fd).is_unspecified();
  const bool has_device = bound_device(fd) != kNoDevice;
  if (has_address) report::asked(socket, option_of(Key::source), binding_of(fd, Key::source));
  if (has_device) report::asked(socket, option_of(Key::interface), binding_of(fd, Key::interface));
  return has_address || has_device;
}

int refuse(const Settings& policy, Key key, int error, const Endpoint& peer) {
  on_spare_stack([&] {
    Message message = explain_binding(key, policy[key], error);
    log::warn(Problem::binding_refused, message.add(", so the connection to ", peer.print(), " is not made"));
  });
  return error;
}

int refuse_family(const Address& source, const Endpoint& peer) {
  on_spare_stack([&] {
    log::warn(Problem::out_of_reach, Message::of("source=", source.print(), " is an ", source.is_v4() ? "IPv4" : "IPv6",
                                                 " address, so the connection to ", peer.print(), " is not made"));
  });
  return ENETUNREACH;  // after which programs go on to a name's next address
}

/// The kernel would send the SYN out of the device, and the program would wait for minutes.
int refuse_loopback(const Value& interface, const Endpoint& peer) {
  on_spare_stack([&] {
    log::warn(Problem::out_of_reach,
              Message::of("interface=", interface.name.data(), " does not lead to loopback, so the connection to ",
                          peer.print(), " is not made; put interface=keep under [match address=127.0.0.0/8,::1]"));
  });
  return ENETUNREACH;
}

int bind_by_policy(Socket& socket, int fd, const Endpoint& peer) {
  const Settings& policy = socket.policy();
  const Address source = policy[Key::source].address();
  const bool has_source = policy[Key::source].is_set();
  if (has_source && source.is_v4() != peer.address.is_v4()) return refuse_family(source, peer);

  socket.set(Fact::bound_by_policy);
  // The device comes first, since it gives a link-local address its scope.
  if (const Value& interface = policy[Key::interface]; interface.is_set()) {
    if (const int error = bind_to_device(fd, interface)) return refuse(policy, Key::interface, error, peer);
    if (peer.address.is_loopback() && interface != Value::named("lo")) return refuse_loopback(interface, peer);
  }
  if (!has_source || local_address(fd) == source) return 0;
  const int error = bind_to_address(fd, source);
  const Endpoint local = local_endpoint(fd).value_or(Endpoint{});
  if (error != EINVAL || local.port == 0) return error == 0 ? 0 : refuse(policy, Key::source, error, peer);
  // A socket that has a port cannot be bound again.
  on_spare_stack([&] {
    log::warn(Problem::not_bound, Message::of("source=", source.print(), " is not applied to the connection to ",
                                              peer.print(), ": the program has bound it to ", local.print()));
  });
  return 0;
}

}  // namespace

int bind_for(Socket& socket, int fd, const Endpoint& peer) {
  if (!socket.policy().binds()) return rules::forbids_connecting() ? EADDRNOTAVAIL : 0;
  const int error = has_own_binding(socket, fd) ? 0 : bind_by_policy(socket, fd, peer);
  report_binding(socket, fd);
  return error;
}

void review(Socket& socket, int fd) {
  for (const Key key : {Key::source, Key::interface}) {
    const Value& wanted = socket.policy()[key];
    if (!wanted.is_set() || binding_of(fd, key) == wanted) continue;
    on_spare_stack([&] {
      log::warn(Problem::not_bound, Message::of(option_of(key).name, '=', print_value(option_of(key), wanted),
                                                " is not applied to the connection from ", local_address(fd).print(),
                                                " to ", peer_endpoint(fd).value_or(Endpoint{}).print(),
                                                ": it was inherited, or opened past the library"));
    });
  }
  report_binding(socket, fd);
}

void before_sandbox() {
  if (!rules::may_bind()) return;
  on_spare_stack([] {
    log::warn(Problem::sandbox, "the process enters a seccomp filter, so source and interface no longer apply");
  });
}

}  // namespace nagle::outgoing
