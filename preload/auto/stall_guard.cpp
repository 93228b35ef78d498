#include "auto/stall_guard.hpp"

#include <sys/single_threaded.h>

#include "runtime/probe.hpp"
#include "socket/report.hpp"
#include "sys/kernel.hpp"

namespace nagle::adaptive {
namespace {

using namespace std::chrono_literals;

tcp_info counters_of(int fd) { return kernel::get_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO).value_or(tcp_info{}); }

/// Sends the ACK that is being delayed, and has the kernel delay none until the next write.
void send_quickack(int fd) { kernel::set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1); }

bool may_quickack(const Socket& socket) { return socket.policy().leaves_to_auto(Key::quickack); }

}  // namespace

void StallGuard::reset() {
  pushes_.reset();
  acks_.reset();
  for (auto* number : {&reader_, &writer_, &segments_in_}) *number = 0;
  pushes_now_ = false;
}

void StallGuard::note_reader(Socket& socket) {
  reader_ = thread_tag();
  socket.set(Fact::other_reader, writer_ != 0 && writer_ != reader_);
}

void StallGuard::note_writer(Socket& socket) {
  writer_ = thread_tag();
  socket.set(Fact::other_reader, reader_ != 0 && writer_ != reader_);
}

Pushes::Push StallGuard::count_request(Socket& socket, int fd, Write kind) {
  using enum Pushes::Wait;
  const Time time = coarse_now();
  if (pushes_.may_stall() && own_request_stalled(socket, fd, time)) pushes_.input_arrived();
  const bool is_unseen = socket.has(Fact::stream_reads) || socket.has(Fact::other_reader);
  const bool is_unknown = reader_ == 0 && __libc_single_threaded == 0;
  return pushes_.wrote(time, is_unseen ? unseen : is_unknown ? unknown : seen, kind == Write::compound);
}

/// Only the kernel can tell that input has come since the last write. A quick ACK must be asked for in advance, after
/// each write of a request, and has paid if the answer came in several segments.
bool StallGuard::before_write_to_unseen_reader(Socket& socket, int fd, Write kind) {
  const Time time = coarse_now();
  const bool has_stream = socket.has(Fact::stream_reads) && may_quickack(socket);
  const bool has_paused = time - acks_.withheld_since() >= 30ms;
  const bool counts_requests =
      socket.needs_pushes() && !pushes_.is_in_stream() && (socket.has(Fact::stream_reads) || pushes_.is_curing(time));
  if (counts_requests || (has_stream && (acks_.has_credit() || has_paused))) {
    const auto segments = static_cast<std::uint8_t>(counters_of(fd).tcpi_data_segs_in);
    const auto arrived = static_cast<std::uint8_t>(segments - segments_in_);
    segments_in_ = segments;
    if (arrived > 0 && pushes_.may_stall()) own_request_stalled(socket, fd, time);
    if (arrived > 0) pushes_.input_arrived();
    if (has_stream && arrived > 1) acks_.is_withheld() ? look_for_stall(socket, fd) : acks_.paid();
  }
  if (!has_stream) acks_.wrote();
  const bool pushes = plan_push(socket, fd, kind);
  if (!has_stream) return pushes;
  acks_.withhold(time);
  if (!acks_.has_credit() || !quickack_budget.take(time)) return pushes;
  if (acks_.has_been_paying()) report::count(socket, &Report::quick_acks);
  acks_.acknowledge(0);
  return true;
}

void StallGuard::after_write(Socket& socket, int fd) {
  if (pushes_now_) push_if_held(socket, fd);
  pushes_now_ = false;
  if (socket.has(Fact::stream_reads) && may_quickack(socket) && !acks_.is_withheld()) send_quickack(fd);
}

void StallGuard::finish_turn(Socket& socket, int fd) {
  if (turn.unfinished == fd) turn.unfinished = Turn::kNone;
  if (acks_.is_due()) {
    const Time time = coarse_now();
    if (acks_.has_credit() && may_quickack(socket) && quickack_budget.take(time)) {
      if (acks_.has_been_paying()) report::count(socket, &Report::quick_acks);
      acks_.acknowledge(unread_bytes(fd));
      send_quickack(fd);
    } else {
      acks_.withhold(time);
    }
  }
  // The program may have waited already, where no hook saw it.
  if (pushes_.may_stall()) own_request_stalled(socket, fd, coarse_now());
  if (pushes_.waits()) push_if_held(socket, fd);
}

void StallGuard::push_if_held(Socket& socket, int fd) {
  // Nagle's algorithm holds less than a segment. A longer queue waits for the network, and its tail for no small
  // packet.
  constexpr std::size_t kLargestSegment = 64 * 1024;
  const std::size_t unsent = unsent_bytes(fd);
  const bool is_held = unsent != 0 && unsent < kLargestSegment;
  pushes_.pushed(is_held);
  if (!is_held) return;
  report::count(socket, &Report::pushes);
  const std::optional<LockGuard> guard = socket.lock_against_push();
  socket.push(fd);
}

void StallGuard::look_for_stall(Socket& socket, int fd) {
  const Time time = coarse_now();
  if (pushes_.may_stall()) own_request_stalled(socket, fd, time);
  if (acks_.is_withheld() && !answer_stalled(socket, fd, time)) acks_.withhold(time);
}

/// Whether the last write left a delayed ACK late, and was then answered.
bool StallGuard::own_request_stalled(Socket& socket, int fd, Time time) {
  const Duration pause = time - pushes_.last_write();
  if (!may_be_delayed_ack(pause)) return false;
  const tcp_info info = counters_of(fd);
  const Duration late = pause - info.tcpi_last_data_sent * 1ms;
  if (late < kLeastLateness || info.tcpi_notsent_bytes != 0 || info.tcpi_last_data_recv > info.tcpi_last_data_sent)
    return false;
  pushes_.stalled(time);
  report::note(socket, fd, Text<127>::of("auto pushes each write: the end of a request left ", late / 1ms, " ms late"));
  return true;
}

/// Whether this part of a message came a delayed ACK after the last. While this end is still sending, the peer's pauses
/// have another cause.
bool StallGuard::answer_stalled(Socket& socket, int fd, Time time) {
  const Duration pause = time - acks_.withheld_since();
  if (!may_be_delayed_ack(pause) || !may_quickack(socket)) return false;
  const tcp_info info = counters_of(fd);
  const Duration late = pause - info.tcpi_last_data_recv * 1ms - std::min(info.tcpi_min_rtt, info.tcpi_rtt) * 1us;
  if (late < kLeastLateness || info.tcpi_unacked != 0) return false;
  report::applied(socket, fd, option_of(Key::quickack), Value::of(1), Value::of(1),
                  Text<127>::of("a message from the peer stalled for ", pause / 1ms, " ms"));
  acks_.stalled();
  quickack_budget.stalled(time);
  return true;
}

}  // namespace nagle::adaptive
