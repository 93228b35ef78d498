#include "coalesce/pending.hpp"

#include "coalesce/copy.hpp"
#include "coalesce/pool.hpp"
#include "runtime/log.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/spare_stack.hpp"
#include "runtime/thread.hpp"
#include "sys/kernel.hpp"

namespace nagle::coalesce {
namespace {

constexpr int kNone = PendingWrites::kNone;

/// How much the kernel is sure to take without blocking. Buffering no more than that is what keeps back-pressure real:
/// a full socket gets the program's own call, and so the kernel's own answer.
std::size_t room_in_kernel(const Socket& socket, int fd, TcpState state) {
  if (state != TcpState::established && state != TcpState::close_wait) return 0;
  const std::size_t room = free_send_buffer(fd) / 2;
  std::size_t low_water = 0;
  if (socket.has(Fact::own_low_water) || socket.policy()[Key::notsent_lowat].is_set()) {
    low_water = kernel::get_option<unsigned>(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT).value_or(0);
  }
  if (low_water == 0) low_water = default_low_water();
  return low_water == 0 ? room : std::min(room, low_water - std::min(low_water, unsent_bytes(fd)));
}

/// A few bytes over would cost a packet of their own, which on loopback is every second one.
std::size_t whole_segments(std::size_t bytes, std::size_t segment) {
  return segment != 0 && bytes > segment ? bytes - bytes % segment : bytes;
}

void warn_of_loss(std::size_t bytes, std::string_view cause) {
  on_spare_stack([=] {
    log::warn(log::Problem::lost_bytes,
              Message::of("coalesce=buffer lost ", bytes, " bytes: ", cause, "; coalesce=cork is safe from that"));
  });
}

}  // namespace

bool nagle_joins_enough(const Socket& socket, int fd) {
  const Settings& policy = socket.policy();
  // `auto` and steering must go on seeing each write.
  if (socket.has(Fact::nodelay) || socket.has(Fact::asked_nodelay) || policy.adaptive || policy.steers() ||
      policy.coalesce() == Coalesce::off) {
    return false;
  }
  const auto info = kernel::get_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO).value_or(tcp_info{});
  return info.tcpi_rtt != 0 && std::chrono::microseconds{info.tcpi_min_rtt} >= policy.coalesce_delay() / 4;
}

void PendingWrites::reset() {
  error_ = 0;
  mode_ = Coalesce::off;
  was_enabled_ = false;
  predictor_.reset();
}

void PendingWrites::restart_in_child() {
  // Only what needs it is written, since a write copies the page.
  if (error_ != 0) error_ = 0;
  if (appending_) appending_ = false;
  if (!active()) return;
  append_fd_ = kNone;
  place_ = kNone;
  hold_.end();
  owner_ = nullptr;
  is_drained_ = true;
  socket_.release();
}

void PendingWrites::set_mode(Coalesce mode, int fd) {
  if (mode != Coalesce::off) {
    socket_.learn_identity(fd);
    was_enabled_ = true;
    any_was_enabled_ = true;
  }
  if (mode == Coalesce::buffer) learn_default_low_water();
  mode_ = mode;
}

std::size_t PendingWrites::largest_write() const {
  // Beyond this a copy costs more than it saves. That comes sooner where Nagle's algorithm joins packets anyway.
  const std::size_t size = socket_.policy().coalesce_size();
  return std::min(size - 1, std::max<std::size_t>(size, 64 * 1024) / (socket_.has(Fact::nodelay) ? 4 : 16));
}

PendingGuard::PendingGuard(PendingWrites& pending)
    : pending_(pending),
      socket_(pending.socket_),
      lock_(std::in_place, socket_.lock()),
      took_flag_(!pending.appending_.exchange(true, std::memory_order_acquire)),
      exclusive_(revoke_bias() && took_flag_) {}

PendingGuard::~PendingGuard() {
  if (took_flag_) pending_.appending_.store(false, std::memory_order_release);
  lock_.reset();
  if (owes_reference_) socket_.release();
  if (lost_ != 0)
    warn_of_loss(lost_, genuine_ ? "the peer stopped reading" : "their socket was closed by a raw system call");
}

/// Whether the thread that the buffer is biased to, if any, is outside it and will stay outside.
bool PendingGuard::revoke_bias() {
  const OwnerThread* owner = pending_.owner_;
  if (owner == nullptr) return true;
  return owner->has_left(&pending_, owner != OwnerThread::current() && pending_.append_fd_.exchange(kNone) != kNone);
}

bool PendingGuard::verify(int fd) {
  if (std::exchange(verified_fd_, fd) != fd) genuine_ = socket_.is_at(fd);
  return genuine_;
}

/// The child of a vfork sees its parent's batches, but not the sockets that were opened after it began.
bool PendingGuard::is_out_of_reach() { return pending_.active() && !verify(pending_.fd_) && !process::may_act(); }

bool PendingGuard::begin(int fd) {
  // The reference comes first: without it, the record may turn into another socket's after it was verified.
  owes_reference_ = socket_.retain();
  const std::optional<int> place = owes_reference_ && verify(fd) ? pool::enter(pending_) : std::nullopt;
  if (!place) return false;
  owes_reference_ = false;
  pending_.fd_ = fd;
  pending_.start_ = pending_.end_ = 0;
  pending_.writers_.clear();
  pending_.writes_ = 0;
  pending_.unpushed_ = pending_.copy_timed_out_ = false;
  pending_.place_ = *place;
  return true;
}

/// A deadline is still wanted for requests, whose answers may be awaited where no hook sees it.
bool PendingGuard::nagle_is_enough(int fd) {
  // Such a batch may last for ever, so it must not fill the pool.
  if (pending_.place_ >= pool::kPlaces / 2 || !nagle_joins_enough(socket_, fd)) return false;
  const auto info = kernel::get_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO).value_or(tcp_info{});
  const bool is_silent = pending_.predictor_.peer_is_silent(info.tcpi_data_segs_in);
  // A review leaves the news for the batch that follows it.
  if (pending_.hold_.kind() == Hold::none) pending_.predictor_.note_input(info.tcpi_data_segs_in);
  return is_silent;
}

bool PendingGuard::open(int fd, std::size_t size) {
  if (!exclusive_) return false;
  if (pending_.hold_.kind() != Hold::none) return true;
  // Once a second thread has written, the batch is not biased again.
  OwnerThread* owner = OwnerThread::claim();
  if (pending_.active() && pending_.owner_ != owner) owner = nullptr;
  if (pending_.active() ? pending_.start_ != pending_.end_ || !verify(fd) : !begin(fd)) return false;
  pending_.fd_ = fd;
  pending_.last_progress_ = now();
  pending_.deadline_ = pending_.last_progress_ + socket_.policy().coalesce_delay();
  // Sharing is read after entering the pool. Whoever shares the socket searches the pool afterwards, so one of the two
  // sees the other.
  if (pending_.mode_ == Coalesce::buffer && socket_.sees_every_write()) return open_buffer(fd, size, owner);
  return !socket_.has(Fact::own_cork) && open_hold(fd);
}

bool PendingGuard::open_hold(int fd) {
  const Hold kind = nagle_is_enough(fd) ? Hold::nagle : socket_.is_private() ? Hold::cork : Hold::more;
  if (kind == Hold::cork && kernel::set_option(fd, IPPROTO_TCP, TCP_CORK, 1) != 0) return false;
  pending_.hold_.begin(kind, socket_.policy().coalesce_size(), pending_.last_progress_);
  return true;
}

bool PendingGuard::open_buffer(int fd, std::size_t size, OwnerThread* owner) {
  const std::size_t capacity = socket_.policy().coalesce_size();
  // In a stream, one answer lasts for many buffers. Each may take a segment of its own, with the kernel's record of it.
  constexpr std::size_t kSegmentOverhead = 1024;
  std::size_t room = pending_.room_;
  std::size_t limit = pending_.limit_;
  if (!has_sent_ || room < capacity) {
    const auto info = kernel::get_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO).value_or(tcp_info{});
    room = room_in_kernel(socket_, fd, TcpState{info.tcpi_state});
    limit = whole_segments(std::min(capacity, room), info.tcpi_snd_mss);
  }
  pending_.room_ = static_cast<std::uint32_t>(room - std::min(room, limit + kSegmentOverhead));
  pending_.buffer_ = size < limit ? pool::buffer(pending_.place_, capacity) : nullptr;
  if (pending_.buffer_ == nullptr) return false;
  pending_.start_ = pending_.end_ = 0;
  pending_.limit_ = static_cast<std::uint32_t>(limit);
  pending_.largest_ = static_cast<std::uint32_t>(pending_.largest_write());
  pending_.is_drained_.store(false, std::memory_order_relaxed);
  pending_.owner_ = owner;
  pending_.append_fd_.store(fd, std::memory_order_release);
  return true;
}

bool PendingGuard::add(int fd, std::span<const iovec> parts, std::size_t size) {
  if (!exclusive_ || pending_.append_fd_ == kNone || pending_.end_ + size > pending_.limit_) return false;
  // Bytes are sent through the descriptor that last wrote, since the program may be closing any other.
  if (fd != pending_.fd_ && !verify(fd)) return false;
  pending_.fd_ = fd;
  pending_.append_fd_.store(fd, std::memory_order_release);
  gather(parts, pending_.buffer_ + pending_.end_);
  pending_.end_ += static_cast<std::uint32_t>(size);
  pending_.join();
  return true;
}

Sent PendingGuard::send(int flags) {
  if (is_out_of_reach()) return Sent::all;
  pending_.append_fd_ = kNone;
  const Sent sent = send_buffer(flags);
  if (sent == Sent::all && exclusive_) pending_.is_drained_.store(true, std::memory_order_release);
  return sent;
}

Sent PendingGuard::send_buffer(int flags) {
  const std::uint32_t end = pending_.end_.load(std::memory_order_acquire);
  std::uint32_t& start = pending_.start_;
  if (!pending_.active() || start == end) return Sent::all;
  if (!verify(pending_.fd_)) {
    abandon(EBADF);
    return Sent::all;
  }
  pending_.unpushed_ = (flags & MSG_MORE) != 0;
  while (start != end) {
    const long count = kernel::call(SYS_sendto, pending_.fd_, pending_.buffer_ + start, end - start,
                                    flags | MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
    if (count == -EAGAIN || count == -ENOMEM || count == -ENOBUFS) {
      pending_.room_ = 0;
      return Sent::stuck;
    }
    if (count < 0) pending_.error_ = static_cast<int>(-count);
    start = count < 0 ? end : start + static_cast<std::uint32_t>(count);
    if (start != end) pending_.last_progress_ = now();
  }
  has_sent_ = pending_.error_ == 0;
  return Sent::all;
}

void PendingGuard::abandon(int error) {
  const std::uint32_t end = pending_.end_.load(std::memory_order_acquire);
  lost_ += end - std::exchange(pending_.start_, end);
  pending_.error_ = error;
  // The stream must not go on past a hole, through a duplicate or in another process. This resets the connection.
  const sockaddr nowhere{AF_UNSPEC, {}};
  if (verify(pending_.fd_)) kernel::call(SYS_connect, pending_.fd_, &nowhere, sizeof nowhere);
}

Sent PendingGuard::flush() {
  using namespace std::chrono_literals;
  if (!pending_.active() || is_out_of_reach()) return Sent::all;
  const Sent sent = send();
  const bool in_kernel = pending_.hold_.kind() != Hold::none;
  // This comes first, so that a write which reaches the kernel after the push sees that it must push for itself.
  pending_.hold_.end();
  if (verify(pending_.fd_) && !socket_.has(Fact::own_cork)) {
    // Uncorking also sends what MSG_MORE held.
    if (in_kernel || pending_.unpushed_) kernel::set_option(pending_.fd_, IPPROTO_TCP, TCP_CORK, 0);
    socket_.push(pending_.fd_);
  }
  pending_.unpushed_ = false;
  if (in_kernel || (sent == Sent::all && exclusive_)) {
    end();
    return sent;
  }
  // Try again, ever less often: a peer may stop reading for hours, and a copy that a signal handler jumped out of never
  // ends.
  const Time time = now();
  const Duration delay = std::max<Duration>((time - pending_.last_progress_) / 4, 500us);
  pending_.deadline_ = time + (sent == Sent::stuck ? std::min<Duration>(delay, 1s) : delay);
  thread::wake_by(pending_.deadline_);
  return sent;
}

void PendingGuard::review_hold(int fd) {
  KernelHold& hold = pending_.hold_;
  if (hold.kind() == Hold::none) return;
  const std::size_t size = socket_.policy().coalesce_size();
  const bool is_nagles = hold.kind() == Hold::nagle;
  const std::size_t unsent = is_nagles ? 0 : unsent_bytes(fd);
  if (is_nagles ? !nagle_is_enough(fd)
                : unsent >= size || pending_.mode_ == Coalesce::off || !thread::has_callers_user()) {
    flush();
    return;
  }
  // If all that it holds was written since the last review, none of it is older than that.
  if (!is_nagles && unsent <= hold.written())
    pending_.deadline_ = hold.last_review() + socket_.policy().coalesce_delay();
  hold.reviewed(size - unsent, now());
}

void PendingGuard::end() {
  pending_.predictor_.batch_ended(pending_.writes_, socket_.has(Fact::nodelay));
  pending_.owner_ = nullptr;
  pool::leave(pending_.place_.exchange(kNone));
  owes_reference_ = true;
}

}  // namespace nagle::coalesce
