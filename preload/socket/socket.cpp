#include "socket/socket.hpp"

#include <sys/single_threaded.h>

#include "runtime/probe.hpp"
#include "runtime/thread.hpp"
#include "sys/kernel.hpp"

namespace nagle {

void Socket::reset() {
  policy_ = &kOff.settings;
  facts_ = 0;
  role_ = Role::unconnected;
  identity_ = 0;
  share_generation_ = current_generation_.load();
  references_ = 1;
}

bool Socket::retain() {
  std::uint32_t count = references_;
  while (count != 0 && !references_.compare_exchange_weak(count, count + 1)) {
  }
  return count != 0;
}

void Socket::release() {
  if (references_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  if (has(Fact::uses_thread) && !indexes_.is_inherited(index_)) thread::remove_user();
  indexes_.give_back(index_);
}

std::optional<LockGuard> Socket::lock_against_push() const {
  if (__libc_single_threaded != 0 || (!policy().adaptive && policy().coalesce() == Coalesce::off)) return std::nullopt;
  return std::optional<LockGuard>(std::in_place, lock_);
}

void Socket::set(Fact fact, bool holds) {
  if (has(fact) != holds) {
    const auto bit = static_cast<std::uint32_t>(fact);
    holds ? facts_.fetch_or(bit) : facts_.fetch_and(~bit);
  }
}

void Socket::note_what_auto_may_do() {
  const Settings& settings = policy();
  set(Fact::auto_joins, settings.leaves_to_auto(Key::nagle) && settings.coalesce() == Coalesce::off);
  set(Fact::auto_pushes, settings.adaptive && settings[Key::nagle].state != Value::State::keep);
}

void Socket::learn_identity(int fd) {
  if (identity_ == 0) identity_ = identity_of(fd);
}

bool Socket::is_at(int fd) const { return identity_ != 0 && identity_of(fd) == identity_; }

void Socket::mark_all_shared() {
  if (++current_generation_ == 0) ++current_generation_;
}

bool Socket::sees_own_writes() const { return !has(Fact::stream_writes) && !has(Fact::unhooked_writes) && !async_io_; }

void Socket::push(int fd) const {
  // Setting TCP_NODELAY pushes what is queued, and that holds even if it is cleared again at once.
  if (has(Fact::own_cork) || kernel::get_option(fd, IPPROTO_TCP, TCP_NODELAY) != 0) return;
  kernel::set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  kernel::set_option(fd, IPPROTO_TCP, TCP_NODELAY, 0);
}

}  // namespace nagle
