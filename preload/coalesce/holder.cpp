#include "coalesce/holder.hpp"

#include "coalesce/deadline.hpp"
#include "coalesce/pool.hpp"
#include "runtime/log.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "sys/kernel.hpp"

namespace nagle::coalesce {
namespace {

/// How much the kernel is sure to take without blocking. Holding no more than that is what keeps back-pressure real:
/// a full socket gets the program's own call, and so the kernel's own answer.
std::size_t room_in_kernel(const Connection& connection, int fd) {
  const TcpState state = state_of(fd);
  if (state != TcpState::established && state != TcpState::close_wait) return 0;
  const std::size_t room = free_send_buffer(fd) / 2;
  std::size_t low_water = 0;
  if (connection.own_low_water || connection.wanted(Key::notsent_lowat).is_set()) {
    low_water = kernel::get_option<unsigned>(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT).value_or(0);
  }
  if (low_water == 0) low_water = default_low_water();
  return low_water == 0 ? room : std::min(room, low_water - std::min(low_water, unsent_bytes(fd)));
}

}  // namespace

void push(int fd) {
  // Setting TCP_NODELAY pushes what is queued, and that holds even if it is cleared again at once.
  if (kernel::get_option(fd, IPPROTO_TCP, TCP_NODELAY) != 0) return;
  kernel::set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  kernel::set_option(fd, IPPROTO_TCP, TCP_NODELAY, 0);
}

Holder::Holder(Connection& connection)
    : connection_(connection),
      hold_(connection.hold),
      section_(std::in_place, connection.lock),
      took_flag_(!hold_.appending.exchange(true, std::memory_order_acquire)),
      exclusive_(recall_from_borrower() && took_flag_) {}

Holder::~Holder() {
  if (took_flag_) hold_.appending.store(false, std::memory_order_release);
  section_.reset();
  if (owes_reference_) records::release(connection_);
  if (lost_ != 0) {
    log::warn(log::Problem::lost_bytes,
              Message::of("coalesce=buffer lost ", lost_, " bytes: ",
                          is_genuine() ? "the peer stopped reading" : "their socket was closed by a raw system call",
                          "; coalesce=cork is safe from that"));
  }
}

/// Whether the thread that the hold is lent to, if any, is out of it and will stay out.
bool Holder::recall_from_borrower() {
  const Borrower* borrower = hold_.borrower;
  if (borrower == nullptr) return true;
  const bool was_open = borrower != own_borrower && hold_.append_fd.exchange(Hold::kNone) != Hold::kNone;
  if (was_open && !fence_other_threads()) return false;
  return borrower->copying_into.load(std::memory_order_acquire) != &hold_;
}

bool Holder::verify(int fd) {
  if (std::exchange(verified_fd_, fd) != fd) genuine_ = identity_of(fd) == connection_.identity;
  return is_genuine();
}

/// The child of a vfork sees its parent's holds, but not the sockets that were opened after it began.
bool Holder::is_out_of_reach() { return hold_.active() && !verify(hold_.fd) && !process::may_act(); }

bool Holder::begin(int fd) {
  // The reference comes first: without it, the record may turn into another socket's after it was verified.
  owes_reference_ = records::retain(connection_);
  const std::optional<int> place = owes_reference_ && verify(fd) ? pool::enter(connection_) : std::nullopt;
  if (!place) return false;
  owes_reference_ = false;
  hold_.fd = fd;
  hold_.start = hold_.end = 0;
  hold_.writers = 0;
  hold_.writes = 0;
  hold_.unpushed = false;
  hold_.place = *place;
  return true;
}

bool Holder::open(int fd, std::size_t size) {
  if (!exclusive_) return false;
  if (hold_.corked) return true;
  // Once a second thread has written, the hold is not lent again.
  Borrower* borrower = willing_borrower();
  if (hold_.active() && hold_.borrower != borrower) borrower = nullptr;
  if (hold_.active() ? hold_.start != hold_.end || !verify(fd) : !begin(fd)) return false;
  hold_.fd = fd;
  hold_.last_progress = now();
  hold_.deadline = hold_.last_progress + connection_.policy().coalesce_delay();
  // The era is read after entering the pool. Whoever ends it searches the pool afterwards, so one sees the other.
  if (connection_.coalescing() == Coalesce::buffer && connection_.sees_every_write())
    return open_buffer(fd, size, borrower);
  hold_.corked_bytes = 0;
  hold_.corked = !connection_.own_cork && kernel::set_option(fd, IPPROTO_TCP, TCP_CORK, 1) == 0;
  return hold_.corked;
}

bool Holder::open_buffer(int fd, std::size_t size, Borrower* borrower) {
  const Settings& settings = connection_.policy();
  const std::size_t limit = std::min(settings.coalesce_size(), room_in_kernel(connection_, fd));
  hold_.buffer = size < limit ? pool::buffer(hold_.place, settings.coalesce_size()) : nullptr;
  if (hold_.buffer == nullptr) return false;
  hold_.start = hold_.end = 0;
  hold_.limit = static_cast<std::uint32_t>(limit);
  hold_.largest = static_cast<std::uint32_t>(largest_held(connection_));
  hold_.is_drained.store(false, std::memory_order_relaxed);
  hold_.borrower = borrower;
  hold_.append_fd.store(fd, std::memory_order_release);
  return true;
}

bool Holder::add(int fd, std::span<const iovec> parts, std::size_t size) {
  if (!exclusive_ || hold_.append_fd == Hold::kNone || hold_.end + size > hold_.limit) return false;
  // Bytes are sent through the descriptor that last wrote, since the program may be closing any other.
  if (fd != hold_.fd && !verify(fd)) return false;
  hold_.fd = fd;
  hold_.append_fd.store(fd, std::memory_order_release);
  gather(parts, hold_.buffer + hold_.end);
  hold_.end += static_cast<std::uint32_t>(size);
  hold_.writes.add(1);
  join_writers(hold_);
  return true;
}

Sent Holder::send(int flags) {
  if (is_out_of_reach()) return Sent::all;
  hold_.append_fd = Hold::kNone;
  const Sent sent = send_buffer(flags);
  if (sent == Sent::all && exclusive_) hold_.is_drained.store(true, std::memory_order_release);
  return sent;
}

Sent Holder::send_buffer(int flags) {
  const std::uint32_t end = hold_.end.load(std::memory_order_acquire);
  if (!hold_.active() || hold_.corked || hold_.start == end) return Sent::all;
  if (!verify(hold_.fd)) {
    abandon(EBADF);
    return Sent::all;
  }
  hold_.unpushed = (flags & MSG_MORE) != 0;
  while (hold_.start != end) {
    const long count = kernel::call(SYS_sendto, hold_.fd, hold_.buffer + hold_.start, end - hold_.start,
                                    flags | MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
    if (count == -EAGAIN || count == -ENOMEM || count == -ENOBUFS) return Sent::stuck;
    if (count < 0) hold_.error = static_cast<int>(-count);
    hold_.start = count < 0 ? end : hold_.start + static_cast<std::uint32_t>(count);
    if (hold_.start != end) hold_.last_progress = now();
  }
  return Sent::all;
}

void Holder::abandon(int error) {
  if (!hold_.active() || hold_.corked) return;
  const std::uint32_t end = hold_.end.load(std::memory_order_acquire);
  lost_ += end - std::exchange(hold_.start, end);
  hold_.error = error;
  // The stream must not go on past a hole, through a duplicate or in another process. This resets the connection.
  const sockaddr nowhere{AF_UNSPEC, {}};
  if (verify(hold_.fd)) kernel::call(SYS_connect, hold_.fd, &nowhere, sizeof nowhere);
}

Sent Holder::release() {
  if (!hold_.active() || is_out_of_reach()) return Sent::all;
  const Sent sent = send();
  if (verify(hold_.fd) && !connection_.own_cork) {
    if (hold_.corked || hold_.unpushed) kernel::set_option(hold_.fd, IPPROTO_TCP, TCP_CORK, 0);
    push(hold_.fd);
  }
  hold_.unpushed = false;
  if (hold_.corked || (sent == Sent::all && exclusive_)) {
    end();
  } else {
    // Try again, ever less often: a peer may stop reading for hours, and a copy that a signal handler jumped out of
    // never ends.
    const Time time = now();
    const Duration patience = std::max<Duration>((time - hold_.last_progress) / 4, std::chrono::microseconds{500});
    hold_.deadline = time + (sent == Sent::stuck ? std::min<Duration>(patience, std::chrono::seconds{1}) : patience);
    deadline::look_by(hold_.deadline);
  }
  return sent;
}

void Holder::end() {
  connection_.habit.hold_ended(hold_.writes);
  hold_.corked = false;
  hold_.borrower = nullptr;
  pool::leave(hold_.place.exchange(Hold::kNone));
  owes_reference_ = true;
}

}  // namespace nagle::coalesce
