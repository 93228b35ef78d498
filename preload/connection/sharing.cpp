#include "connection/sharing.hpp"

#include <unistd.h>

#include "coalesce/flush.hpp"
#include "connection/setup.hpp"
#include "connection/table.hpp"
#include "runtime/log.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"
#include "socket/handshake.hpp"
#include "socket/report.hpp"

namespace nagle {
namespace {

/// Call it before the change.
void note_end_of_buffering(Connection& connection, int fd, std::string_view reason) {
  if (connection.pending.mode() == Coalesce::buffer && connection.socket.sees_every_write() && !reason.empty())
    report::note(connection.socket, fd, "coalesce: cork in place of buffer, because ", reason);
}

void note_end_of_all_buffering(std::string_view reason) {
  if (process::sandboxed || !log::enabled()) return;
  table::for_each_connection([=](Connection& connection, int fd) { note_end_of_buffering(connection, fd, reason); });
}

void end_all_privacy() {
  note_end_of_all_buffering("a child process has it too");
  Socket::mark_all_shared();
  let_go_of_all("a child process has it too");
}

}  // namespace

void let_go_of_all(std::string_view reason) {
  hand_over_handshakes();
  coalesce::end_all_batches();
  if (adaptive::Sampler::any_ceiling())
    table::for_each_connection([](Connection& connection, int fd) { connection.lift_ceiling(fd); });
  if (!adaptive::Joiner::any_to_end()) return;
  table::for_each_connection([reason](Connection& connection, int fd) {
    if (connection.socket.has(Fact::joined)) connection.let_go(fd, reason);
  });
}

void share(Connection& connection, int fd, std::string_view reason) {
  note_end_of_buffering(connection, fd, reason);
  // Both before and after, against another thread's reclaim and against its fork.
  holders::lose_count(connection.socket);
  connection.socket.mark_shared();
  holders::lose_count(connection.socket);
  handshake::hand_over(connection.socket, fd);
  connection.let_go(fd, reason);
  connection.lift_ceiling(fd);
  coalesce::end_batch(connection.pending);
}

void share_all() {
  holders::lose_all_counts();
  end_all_privacy();
}

void share_all_with_fork(const holders::ForkGuard& guard) {
  if (!rules::may_buffer() || !guard.is_alone() || !process::may_act()) return share_all();
  guard.add_to_counts();
  table::for_each_connection([&](const Connection& connection, int /*fd*/) {
    if (connection.pending.mode() == Coalesce::buffer) guard.begin_count(connection.socket);
  });
  end_all_privacy();
}

void allow_unhooked_writes(Connection& connection, int fd, Fact fact, std::string_view reason) {
  note_end_of_buffering(connection, fd, reason);
  connection.socket.set(fact);
  handshake::hand_over(connection.socket, fd);
  coalesce::end_batch(connection.pending);
  connection.let_go(fd, reason.empty() ? "the program is done with it" : reason);
  connection.lift_ceiling(fd);
  if (fact == Fact::stream_writes) steer::lost_sight(connection.socket, fd);
}

void began_async_io() {
  if (Socket::async_io()) return;
  note_end_of_all_buffering("the process uses asynchronous I/O");
  Socket::async_io() = true;
  let_go_of_all("the process uses asynchronous I/O");
  table::for_each_connection([](Connection& connection, int fd) { steer::lost_sight(connection.socket, fd); });
}

void note_standard_stream(Socket& socket, int fd) {
  if (fd == STDIN_FILENO) socket.set(Fact::stream_reads);
  // freopen and a shell's redirections can turn descriptor 0 into an output too.
  if (fd <= STDERR_FILENO) socket.set(fd == STDIN_FILENO ? Fact::unhooked_writes : Fact::stream_writes);
}

}  // namespace nagle
