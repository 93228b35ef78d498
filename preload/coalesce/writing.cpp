#include "coalesce/writing.hpp"

#include <pthread.h>

#include "coalesce/deadline.hpp"
#include "coalesce/holder.hpp"
#include "coalesce/release.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "socket/table.hpp"

namespace nagle::coalesce {
namespace {

using Kind = Answer::Kind;

/// A closed connection gives EPIPE again by itself, and raises SIGPIPE or not as the program's own flags say.
Answer pass_or_fail(Connection& connection) {
  const int error = take_error(connection);
  return error == 0 || error == EPIPE ? Answer{Kind::pass} : Answer{Kind::failed, error};
}

Answer send_held_first(Connection& connection, int fd, int flags) {
  const int error = drain(connection, fd, flags);
  return error != 0 ? Answer{Kind::failed, error} : pass_or_fail(connection);
}

Answer join_cork(Hold& hold) {
  join_writers(hold);
  hold.writes.add(1);
  return {Kind::corked};
}

Kind try_to_hold(Connection& connection, int fd, const Outgoing& outgoing, std::size_t size) {
  Hold& hold = connection.hold;
  Holder holder(connection);
  if (!holder.add(fd, outgoing.parts, size)) {
    const bool opened = holder.send() == Sent::all && hold.error == 0 && holder.open(fd, size);
    if (!holder.is_genuine()) table::put_if(fd, Slot::followed(connection), Slot{});
    if (!opened) return Kind::pass;
    if (hold.corked) return join_cork(hold).kind;
    holder.add(fd, outgoing.parts, size);
  }
  if (holder.is_full() && holder.send() == Sent::all && hold.error == 0) holder.open(fd, 1);
  return Kind::buffered;
}

[[gnu::noinline]] Answer hold_small(Connection& connection, int fd, const Outgoing& outgoing, std::size_t size) {
  // A loop of buffered writes would otherwise never meet a cancellation point.
  pthread_testcancel();
  Kind kind = Kind::pass;
  {
    // A handler that jumped out between these steps would leave bytes with no deadline.
    const SignalsBlocked blocked;
    kind = try_to_hold(connection, fd, outgoing, size);
    if (kind != Kind::pass && deadline::watch(connection)) return {kind};
    Holder(connection).release();
  }
  Answer answer{Kind::buffered};
  if (kind == Kind::buffered) {
    settle(connection);
  } else {
    answer = send_held_first(connection, fd, outgoing.flags);
  }
  connection.habit.could_not_hold();
  return answer;
}

/// What is held joins the large write's first packet. The hold goes on, to push that write's tail when the time comes.
[[gnu::noinline]] Answer precede_large(Connection& connection, int fd, int flags) {
  Hold& hold = connection.hold;
  hold.writes.add(1);
  join_writers(hold);
  if (hold.is_drained) return {Kind::pass};
  if (Holder(connection).send(MSG_MORE) == Sent::all) return pass_or_fail(connection);
  return send_held_first(connection, fd, flags);
}

}  // namespace

Answer offer(Connection& connection, int fd, const Outgoing& outgoing, std::size_t size) {
  Hold& hold = connection.hold;
  if (hold.corked && size != 0) return join_cork(hold);

  const bool active = hold.active();
  if (size == 0 || hold.error != 0)
    return active ? send_held_first(connection, fd, outgoing.flags) : pass_or_fail(connection);
  const Settings& settings = connection.policy();
  const bool small = size <= largest_held(connection);
  if (active) return small ? hold_small(connection, fd, outgoing, size) : precede_large(connection, fd, outgoing.flags);

  if (connection.coalescing() == Coalesce::off) return {Kind::pass};
  const Time time = now();
  const bool pays = connection.habit.wrote(time, settings.coalesce_delay());
  if (!pays || !small || !deadline::is_available(time) || !process::may_act()) return {Kind::pass};
  return hold_small(connection, fd, outgoing, size);
}

void corked_write_done(Connection& connection, int fd, std::size_t written) {
  Hold& hold = connection.hold;
  if (!hold.corked) {
    // The deadline came during the call, so its bytes may have missed the push.
    const Section section(connection.lock);
    if (!connection.own_cork) push(fd);
    return;
  }
  const std::size_t size = connection.policy().coalesce_size();
  std::size_t held = hold.corked_bytes + written;
  // The kernel sends full segments by itself, so it may hold less than was written.
  if (held >= size) {
    pthread_testcancel();
    held = unsent_bytes(fd);
  }
  hold.corked_bytes = static_cast<std::uint32_t>(held);
  if (held >= size) Holder(connection).release();
}

}  // namespace nagle::coalesce
