#include "coalesce/writing.hpp"

#include <pthread.h>

#include "coalesce/deadline.hpp"
#include "coalesce/flush.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/thread.hpp"
#include "socket/driven.hpp"
#include "socket/holders.hpp"
#include "socket/report.hpp"
#include "sys/kernel.hpp"

namespace nagle::coalesce {
namespace {

using Kind = Answer::Kind;

/// A closed connection gives EPIPE again by itself, and raises SIGPIPE or not as the program's own flags say.
Answer pass_or_fail(PendingWrites& pending) {
  const int error = pending.take_error();
  return error == 0 || error == EPIPE ? Answer{Kind::pass} : Answer{Kind::failed, error};
}

Answer flush_and_pass(PendingWrites& pending, int fd, int flags) {
  const int error = flush_before_send(pending, fd, flags);
  return error != 0 ? Answer{Kind::failed, error} : pass_or_fail(pending);
}

Answer join_kernel_hold(PendingWrites& pending, Hold hold) {
  pending.join();
  return {.kind = Kind::held, .hold = hold};
}

Answer try_to_join(PendingWrites& pending, int fd, const Outgoing& outgoing, std::size_t size) {
  PendingGuard guard(pending);
  if (!guard.add(fd, outgoing.parts, size)) {
    if (guard.send() != Sent::all || pending.error() != 0 || !guard.open(fd, size))
      return {guard.found_stale_descriptor() ? Kind::stale : Kind::pass};
    if (const Hold hold = pending.hold().kind(); hold != Hold::none) return join_kernel_hold(pending, hold);
    guard.add(fd, outgoing.parts, size);
  }
  if (guard.is_full() && guard.send() == Sent::all && pending.error() == 0) guard.open(fd, 1);
  return {Kind::buffered};
}

/// Whether a socket that was shared could buffer again.
bool may_reclaim(const PendingWrites& pending) {
  const Socket& socket = pending.socket();
  return pending.mode() == Coalesce::buffer && !socket.is_private() && socket.sees_own_writes() &&
         holders::is_alone(socket);
}

bool reclaim(Socket& socket, int fd) {
  {
    // A push or a cork of the library's own would be taken for the program's.
    const LockGuard guard(socket.lock());
    if (socket.is_private() || !holders::reclaim(socket)) return false;
    read_facts(socket, fd);  // the others may have set options
  }
  report::note(socket, fd, "coalesce: buffer again, because every other process has closed it");
  return true;
}

[[gnu::noinline]] Answer offer_small(PendingWrites& pending, int fd, const Outgoing& outgoing, std::size_t size) {
  // A loop of buffered writes would otherwise never meet a cancellation point.
  pthread_testcancel();
  Answer answer{Kind::pass};
  {
    // A handler that jumped out between these steps would leave bytes with no deadline.
    const SignalsBlocked blocked;
    answer = try_to_join(pending, fd, outgoing, size);
    if ((answer.kind == Kind::held || answer.kind == Kind::buffered) && watch_deadline(pending)) return answer;
    PendingGuard(pending).flush();
  }
  if (answer.kind == Kind::buffered) {
    flush_or_reset(pending);
  } else if (answer.kind != Kind::stale) {
    answer = flush_and_pass(pending, fd, outgoing.flags);
  }
  pending.predictor().could_not_begin();
  return answer;
}

/// What is pending joins the large write's first packet. The batch goes on, so that its end pushes that write's tail.
[[gnu::noinline]] Answer precede_large(PendingWrites& pending, int fd, int flags) {
  pending.join();
  if (pending.is_drained()) return {Kind::pass};
  if (PendingGuard(pending).send(MSG_MORE) == Sent::all) return pass_or_fail(pending);
  return flush_and_pass(pending, fd, flags);
}

}  // namespace

Answer offer(PendingWrites& pending, int fd, const Outgoing& outgoing, std::size_t size) {
  if (const Hold hold = pending.hold().kind(); hold != Hold::none && size != 0) return join_kernel_hold(pending, hold);

  const bool active = pending.active();
  if (size == 0 || pending.error() != 0) return flush_and_pass(pending, fd, outgoing.flags);
  if (!active && pending.mode() == Coalesce::off) return {Kind::pass};
  const bool small = size <= pending.largest_write();
  if (active) return small ? offer_small(pending, fd, outgoing, size) : precede_large(pending, fd, outgoing.flags);

  const Time time = now();
  Socket& socket = pending.socket();
  const bool pays = pending.predictor().wrote(time, socket.policy().coalesce_delay(), socket.has(Fact::nodelay));
  if (!pays || !small || !thread::is_available(time) || !process::may_act()) return {Kind::pass};
  if (may_reclaim(pending)) reclaim(socket, fd);
  return offer_small(pending, fd, outgoing, size);
}

void kernel_took(PendingWrites& pending, int fd, std::size_t written, Hold joined) {
  Socket& socket = pending.socket();
  if (pending.hold().kind() == Hold::none) {
    // The deadline came during the call, so its bytes may have missed the flush. Uncorking sends what MSG_MORE held.
    const LockGuard guard(socket.lock());
    if (pending.hold().kind() != Hold::none || socket.has(Fact::own_cork)) return;
    kernel::set_option(fd, IPPROTO_TCP, TCP_CORK, 0);
    return socket.push(fd);
  }
  // The batch that this write joined has ended, and the next has no deadline.
  if (joined == Hold::more && pending.hold().kind() == Hold::nagle) return try_flush(pending);
  if (!pending.count_held(written)) return;
  pthread_testcancel();
  // A stream's batch need never end, so it does not wait for the next one to buffer again.
  if (may_reclaim(pending) && process::may_act() && reclaim(socket, fd)) return try_flush(pending);
  PendingGuard(pending).review_hold(fd);
}

}  // namespace nagle::coalesce
