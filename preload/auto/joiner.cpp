#include "auto/joiner.hpp"

#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/thread.hpp"
#include "socket/report.hpp"
#include "sys/kernel.hpp"
#include "tcp/sample.hpp"

namespace nagle::adaptive {
namespace {

using namespace std::chrono_literals;

/// Asking after every write would take a third of the gain, so writes that come faster share one answer.
constexpr Duration kInputCheckEvery = 50us;

Stream::Path path_of(int fd) {
  const std::optional<Sample> sample = read_counters(fd);
  if (!sample) return {.min_rtt = {}, .has_backlog = false, .idle = 1h};
  const tcp_info& info = sample->info;
  return {sample->min_rtt(), info.tcpi_notsent_bytes >= std::max(info.tcpi_snd_mss, 1U),
          info.tcpi_last_data_sent * 1ms};
}

/// Whether every write and every wait on the socket passes a hook, and will until this process ends it.
bool may_join(const Socket& socket) {
  return socket.has(Fact::asked_nodelay) && socket.sees_every_write() && !socket.has(Fact::stream_reads) &&
         !socket.has(Fact::other_reader) && !socket.has(Fact::own_cork) && !thread::is_suspended();
}

bool owes_nodelay(const Socket& socket) {
  return socket.has(Fact::joined) && socket.has(Fact::asked_nodelay) && !socket.has(Fact::nodelay) &&
         !socket.policy().is_on(Key::nagle);  // which a later change may have made it
}

/// Setting it also sends what is held. False if `fd` is not the socket, as in the child of a vfork.
bool give_nodelay_back(Socket& socket, int fd) {
  if (!owes_nodelay(socket)) return true;
  const LockGuard guard(socket.lock());
  if (!socket.is_at(fd)) return false;
  if (owes_nodelay(socket)) socket.set(Fact::nodelay, kernel::set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0);
  return true;
}

}  // namespace

bool Joiner::any_to_end() { return any_joined_ && (!process::may_act() || any_joined_.exchange(false)); }

// The socket is marked as owed before may_join is asked. Whoever hands it on says so first and reads those marks
// afterwards, so one of the two sees the other.
bool Joiner::take_nodelay(Socket& socket, int fd) {
  const LockGuard guard(socket.lock());
  if (!socket.has(Fact::nodelay)) return owes_nodelay(socket);
  any_joined_ = true;
  socket.set(Fact::joined);
  socket.set(Fact::nodelay, false);
  const bool taken = may_join(socket) && socket.is_at(fd) && kernel::set_option(fd, IPPROTO_TCP, TCP_NODELAY, 0) == 0;
  socket.set(Fact::nodelay, !taken);
  return taken;
}

bool Joiner::time_write(Socket& socket, int fd) {
  if (!may_join(socket)) {
    end(socket, fd, "its writes or waits can no longer be seen");
    return false;
  }
  const Time time = now();
  switch (stream_.wrote(time, [fd] { return path_of(fd); })) {
    case Stream::Verdict::began: begin(socket, fd); break;
    case Stream::Verdict::paused: end(socket, fd, "the program pauses"); break;
    case Stream::Verdict::none: break;
  }
  // Any thread that writes may be the one that waits next.
  if (stream_.is_on() && !turn.add_stream(fd)) end(socket, fd, "a thread with too many streams writes to it");
  if (socket.has(Fact::nodelay) || (time < next_check_.get() && !turn.has_waited)) return false;
  next_check_ = time + kInputCheckEvery;
  return true;
}

[[gnu::noinline]] void Joiner::begin(Socket& socket, int fd) {
  if (!process::may_act() || unread_bytes(fd) != 0 || !turn.add_stream(fd)) return stream_.postpone_joining();
  socket.learn_identity(fd);
  // `nagle attach` may have turned the algorithm on for good.
  if (kernel::get_option(fd, IPPROTO_TCP, TCP_NODELAY) == 0 || !take_nodelay(socket, fd)) {
    turn.remove_stream(fd);
    return stream_.postpone_joining();
  }
  report::applied(socket, fd, option_of(Key::nagle), Value::of(1), Value::of(1),
                  Text<127>::of("a one-way stream, with ", stream_.writes(), " writes in ", stream_.length() / 1ms,
                                " ms and no answer"));
}

void Joiner::check_input(Socket& socket, int fd) {
  turn.has_waited = false;
  // Another thread may have ended the run while this one took the option.
  if (!stream_.is_on() || unread_bytes(fd) != 0) give_nodelay_back(socket, fd);
}

void Joiner::before_read(Socket& socket, int fd, int flags) {
  if (unread_bytes(fd) != 0 && (flags & MSG_WAITALL) == 0) return;
  if ((flags & MSG_DONTWAIT) == 0 && would_block(fd)) return end(socket, fd, "the program waits for an answer");
  check_pause(socket, fd, now());
}

void Joiner::judge_input(Socket& socket, int fd, std::size_t size) {
  if (!stream_.may_be_receipt(size) || !stream_.took_receipt(size, unacknowledged_bytes(fd) != 0)) {
    end(socket, fd, "the peer answers");
    return stream_.was_answered();
  }
  // The input that made check_input give the option back has now been read.
  if (!stream_.is_on() || !socket.has(Fact::nodelay)) return;
  next_check_ = Time{};
  if (!take_nodelay(socket, fd)) end(socket, fd, "its writes or waits can no longer be seen");
}

std::optional<Time> Joiner::check_pause(Socket& socket, int fd, Time time) {
  if (stream_.is_on()) {
    if (time <= stream_.pause_at() || !stream_.has_paused(time, path_of(fd))) return stream_.next_look(time);
    end(socket, fd, "the program pauses");
  }
  // The child of a vfork has its parent's turn.
  if (!stream_.is_on() || process::may_act()) turn.remove_stream(fd);
  return std::nullopt;
}

void Joiner::end(Socket& socket, int fd, std::string_view reason) {
  if (process::sandboxed || !give_nodelay_back(socket, fd)) return;
  const bool was_on = stream_.is_on();
  stream_.end();
  turn.remove_stream(fd);
  if (was_on) report::note(socket, fd, "nagle: TCP_NODELAY is given back, as ", reason);
}

}  // namespace nagle::adaptive
