#include "auto/driver.hpp"

#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "socket/enforce.hpp"
#include "sys/kernel.hpp"

namespace nagle::adaptive {
namespace {

using namespace std::chrono_literals;
using std::chrono::duration_cast;

constexpr std::uint8_t kLongestRequest = StallGuard::kLongestRequest;

/// Rations the quick ACKs that connections open with, which a server would otherwise pay for on every one. A few
/// connections get them at once, then one a second, and many after a stall has shown that this process needs them.
class Openings {
 public:
  bool take() {
    const Time time = coarse_now();
    if (left_ == 0 && time - last_.get() < 1s) return false;
    left_ = std::max(left_ - 1, 0);
    last_ = time;
    return true;
  }
  void refill() { left_ = 1024; }

 private:
  Relaxed<int> left_{4};
  Relaxed<Time> last_;
};

constinit Openings openings;

/// Nearly always differs between two threads, and is never 0.
std::uint8_t thread_tag() {
  return static_cast<std::uint8_t>(reinterpret_cast<std::uintptr_t>(&AutoDriver::unfinished()) / 64 % 251 + 1);
}

}  // namespace

void AutoDriver::reset() {
  sampler_.reset();
  request_.reset();
  small_writes_ = 0;
  bytes_ = 0;
  answers_ = 0;
  last_call_ = Call::none;
  skipping_ = Call::none;
  opening_ = Opening::unasked;
  for (auto* count : {&quickacks_, &run_, &run_pushes_, &pauses_, &reader_}) *count = 0;
  for (auto* flag :
       {&needs_push_, &needs_ack_, &has_answered_, &hears_peer_, &duplex_, &queue_is_short_, &queue_is_stuck_})
    *flag = false;
  for (auto* time : {&last_call_time_, &last_write_time_, &last_sample_time_}) *time = Time{};
}

/// A read through stdio shows only as a gap between writes, too short for the cheaper clock.
[[gnu::always_inline]] inline Time AutoDriver::clock() const {
  return pending_.socket().has(Fact::stream_reads) ? now() : coarse_now();
}

[[gnu::noinline]] void AutoDriver::sample(int fd, Time time, ProgramCalls calls) {
  calls.small_writes = small_writes_;
  calls.answers = answers_;
  calls.quickacks = quickacks_;
  calls.duplex = duplex_;
  small_writes_ = 0;
  bytes_ = 0;
  answers_ = 0;
  quickacks_ = 0;
  last_sample_time_ = time;

  const Modes before = sampler_.modes();
  const Sampler::News news = sampler_.sample(pending_, fd, calls);
  const Modes modes = sampler_.modes();
  if (modes.quickack_needed && !before.quickack_needed) openings.refill();
  if (modes.push != before.push || modes.quickack_needed != before.quickack_needed) pauses_ = 0;
  if (modes.backlog && !any_backlog_) any_backlog_ = true;
  if (news.delivery) queue_is_stuck_ = false;
  // Where no hook sees the reads, only the kernel can tell that a run of writes was several requests.
  if (news.input && last_call_ == Call::write) run_ = 1;
  hears_peer_ = news.input;
  skipping_ = Call::none;
  last_call_time_ = clock();  // or the sample's own time would look like a read
}

/// A sample takes four system calls, so it waits for time to pass and for traffic that dwarfs them.
void AutoDriver::sample_if_due(int fd, Time time) {
  const Time last = last_sample_time_;
  if (last == Time{}) last_sample_time_ = time;
  if (last == Time{} || time - last < 8ms) return;
  const Modes modes = sampler_.modes();
  // In a dialogue over a short path, a sample could only show that nothing needs doing.
  const bool is_dialogue = bytes_ / (32 * 1024) < answers_ && small_writes_ / kLongestRequest <= answers_;
  const bool is_calm = sampler_.has_sampled() && !modes.distant && !modes.backlog && pending_.mode() == Coalesce::off;
  if (is_dialogue && is_calm && time - last < 128ms) return;
  const bool urgent = modes.backlog && (modes.distant || duplex_);
  if (bytes_ >= (urgent ? 4096U : 64 * 1024U) || small_writes_ >= 2 * kStride) sample(fd, time);
}

/// A thread that goes on to another connection has, for now, said all that it will on the last.
void AutoDriver::turn_to(int fd) {
  if (unfinished_.driver != nullptr && unfinished_.driver != this) finish_turn();
  restore_queue(fd);
}

void AutoDriver::finish_turn() {
  const auto [self, fd, closes] = std::exchange(unfinished_, {});
  if (self == nullptr || self->closes_ != closes || process::sandboxed) return;
  self->end_pause(fd);
  if (self->needs_ack_) self->quickack(fd);
  // A program that goes on writing after each wait is sending a stream, which Nagle's algorithm is there to join.
  constexpr std::uint8_t kMostPushes = 4;
  if (self->needs_push_ && self->run_pushes_ < kMostPushes) {
    self->run_pushes_.add(1);
    self->push_if_held(fd);
  }
}

void AutoDriver::push_if_held(int fd) {
  needs_push_ = false;
  Socket& socket = pending_.socket();
  if (unsent_bytes(fd) != 0) socket.push(fd, LockGuard(socket.lock()));
}

/// The program asked for TCP_NODELAY, so it may now wait in any way.
void AutoDriver::push_for_program(int fd, bool likely_held) {
  Socket& socket = pending_.socket();
  if (socket.has(Fact::own_cork) || (!likely_held && unsent_bytes(fd) == 0)) return;
  // Another process may have given TCP_NODELAY back, and be relying on it.
  if (!socket.is_private() && kernel::get_option(fd, IPPROTO_TCP, TCP_NODELAY) != 0) return;
  socket.pause_nagle(fd);
  end_pause(fd);
}

/// It takes no lock, since every rival ends by setting the same value, except one that gives TCP_NODELAY back.
void AutoDriver::end_pause(int fd) {
  Socket& socket = pending_.socket();
  if (!socket.has(Fact::nagle_paused)) return;
  if (socket.has(Fact::nodelay)) return socket.set(Fact::nagle_paused, false);
  socket.resume_nagle(fd);
  if (socket.has(Fact::nodelay)) kernel::set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

/// Where more writes are sure to follow, one pause of Nagle's algorithm spares each of them a push. A wrong guess only
/// leaves the program with what it asked for.
void AutoDriver::keep_programs_nodelay(int fd, std::size_t size, Call previous, Write kind) {
  Socket& socket = pending_.socket();
  const bool is_paused = socket.has(Fact::nagle_paused);
  if (size < kSmallWrite && request_.will_go_on() && socket.is_private() && !socket.has(Fact::own_cork)) {
    if (!is_paused) socket.pause_nagle(fd);
    leave_unfinished(fd);
  } else if (is_paused) {
    end_pause(fd);
  } else if (previous != Call::none || kind == Write::compound || !socket.is_private()) {
    push_for_program(fd, previous == Call::write);
  }
}

/// Whether this write may end a request whose answer stdio or another thread will read.
bool AutoDriver::unseen_wait_may_follow() const {
  if (pending_.socket().has(Fact::stream_reads)) return request_.has_just_begun() || request_.may_be_over();
  return reader_ != 0 && reader_ != thread_tag() && request_.may_be_over();
}

void AutoDriver::uncorked(int fd) {
  if (overrides_nodelay(pending_.socket())) push_for_program(fd, false);
}

bool AutoDriver::wants_quickack() {
  const Modes modes = sampler_.modes();
  return modes.quickack && (modes.quickack_needed || opening_ != Opening::refused) &&
         pending_.socket().is_automatic(Key::quickack);
}

/// Sends the ACK that is being delayed, and has the kernel delay none until the next write.
void AutoDriver::quickack(int fd) {
  needs_ack_ = false;
  if (opening_ == Opening::unasked) opening_ = openings.take() ? Opening::granted : Opening::refused;
  if (!wants_quickack()) return;
  kernel::set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
  quickacks_.add(1);
  if (quickacks_ >= StallGuard::kQuickacksPerLook) sample(fd, coarse_now());
}

void AutoDriver::before_write(int fd) {
  turn_to(fd);
  if (last_call_ != Call::write || run_ > kLongestRequest) return;
  const Time time = clock();
  const Duration pause = time - last_call_time_.get();
  const bool reads_stream = pending_.socket().has(Fact::stream_reads);
  if (reads_stream && pause >= 4us) {
    request_.ended();
    if (hears_peer_ && request_.will_go_on()) run_ = 0;  // which spares the sample that would say so
  }
  if (!may_be_delayed_ack(pause)) return;
  // The program waited where no hook saw it, perhaps for an answer. One that merely writes at this pace is asked about
  // ever less often.
  const bool suspect = needs_push_ || (reads_stream && !wants_quickack());
  const auto length = duration_cast<std::chrono::milliseconds>(pause);
  if (suspect) pauses_.add(1);
  if (suspect && (pauses_ <= 4 || pauses_ % 32 == 0))
    sample(fd, time, {.read_pause = reads_stream ? length : 0ms, .write_pause = needs_push_ ? length : 0ms});
  run_ = 0;
}

void AutoDriver::after_write(int fd, std::size_t size, Write kind) {
  const Socket& socket = pending_.socket();
  const Call previous = last_call_;
  if (previous != Call::write) {
    has_answered_ = has_answered_ || previous == Call::read;
    last_call_ = Call::write;
    run_ = 0;
    run_pushes_ = 0;
    needs_ack_ = false;
  }
  if (run_ <= kLongestRequest) run_.add(1);
  request_.wrote();
  if (size < kSmallWrite) small_writes_.add(1);
  bytes_.add(static_cast<std::uint32_t>(std::min<std::size_t>(size, 1 << 20)));

  // Nagle's algorithm holds a write only while an earlier small one is unacknowledged.
  const bool is_request = run_ <= kLongestRequest;
  const bool overridden = overrides_nodelay(socket);
  const bool follows_write = previous == Call::write || kind == Write::compound;
  needs_push_ = false;
  if (kind != Write::held && overridden) {
    keep_programs_nodelay(fd, size, previous, kind);
  } else if (kind != Write::held && follows_write && !socket.has(Fact::nodelay) &&
             socket.policy()[Key::nagle].state != Value::State::keep) {
    needs_push_ = true;
    leave_unfinished(fd);
    if (is_request && (sampler_.modes().push || unseen_wait_may_follow())) push_if_held(fd);
  }
  if (is_request && socket.has(Fact::stream_reads) && wants_quickack()) {
    answers_.add(1);
    quickack(fd);
  }

  const Time time = clock();
  last_call_time_ = time;
  last_write_time_ = time;
  if (run_ == kLongestRequest && (sampler_.modes().push || socket.has(Fact::stream_reads))) sample(fd, time);
  sample_if_due(fd, time);
  const bool is_stream = run_ > kLongestRequest && size < kSmallWrite;
  skipping_ = is_stream && !overridden && pending_.mode() == Coalesce::off ? Call::write : Call::none;
}

void AutoDriver::before_read(int fd) {
  turn_to(fd);
  reader_ = thread_tag();
  if (needs_ack_ || needs_push_) leave_unfinished(fd);
  finish_turn();
}

void AutoDriver::after_read(int fd, std::size_t size) {
  const Time time = coarse_now();
  const Duration pause = time - last_call_time_.get();
  const bool follows_write = last_call_ == Call::write;
  // A pause after a write that is still unpushed means that this thread was reading already.
  const bool suspect = follows_write ? needs_push_.get() : has_answered_ && !sampler_.modes().quickack_needed;
  const bool in_exchange = run_ <= kLongestRequest;
  last_call_time_ = time;
  if (last_call_ != Call::read) {
    last_call_ = Call::read;
    request_.ended();
    run_ = 0;
    run_pushes_ = 0;
    needs_push_ = false;
    if (follows_write) answers_.add(1);
    needs_ack_ = has_answered_ && wants_quickack();
    if (needs_ack_) leave_unfinished(fd);
  }
  if (run_ <= kLongestRequest) run_.add(1);
  bytes_.add(static_cast<std::uint32_t>(std::min<std::size_t>(size, 1 << 20)));

  if (suspect && in_exchange && may_be_delayed_ack(pause)) {
    const auto length = duration_cast<std::chrono::milliseconds>(pause);
    sample(fd, time, {.read_pause = follows_write ? 0ms : length, .write_pause = follows_write ? length : 0ms});
  }
  sample_if_due(fd, time);
  skipped_reads_ = 0;
  const bool is_stream = run_ > kLongestRequest && size < kSmallWrite;
  const bool is_plain = pending_.mode() == Coalesce::off && !pending_.socket().policy().is_on(Key::quickack);
  skipping_ = is_stream && is_plain ? Call::read : Call::none;
}

bool AutoDriver::wants_pieces(int fd) {
  const Socket& socket = pending_.socket();
  if (!socket.is_automatic(Key::congestion) && !socket.is_automatic(Key::sndbuf)) return false;
  if (!sampler_.has_sampled()) sample(fd, coarse_now());
  return sampler_.modes().distant;
}

std::optional<Duration> AutoDriver::before_wait_for_room(int fd, bool reads_too) {
  // The peer may not read again until the program has written what the long queue has room for.
  constexpr Duration kLongestWait = 1s;
  restore_queue(fd);
  duplex_ = reads_too;
  const Socket& socket = pending_.socket();
  if (!reads_too || sampler_.modes().queue_limit_kib == 0 || queue_is_stuck_ || !socket.is_private() ||
      socket.has(Fact::own_low_water)) {
    return std::nullopt;
  }
  const Duration left = kLongestWait - (coarse_now() - last_write_time_.get());
  if (left > 0s) return left;
  queue_is_stuck_ = true;
  return std::nullopt;
}

void AutoDriver::shorten_queue(int fd) {
  skipping_ = Call::none;
  queue_is_short_ = true;
  kernel::set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, sampler_.modes().queue_limit_kib * 1024);
}

void AutoDriver::lengthen_queue(int fd) {
  queue_is_short_ = false;
  if (!pending_.socket().has(Fact::own_low_water)) kernel::set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 0);
}

}  // namespace nagle::adaptive
