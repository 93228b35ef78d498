// The calls that wait for descriptors.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "adapt/waits.hpp"
#include "hooks/real.hpp"
#include "hooks/time64.hpp"
#include "hooks/traffic.hpp"

using namespace nagle;
using namespace nagle::hooks;

namespace {

template <class Call, class... Arguments>
[[gnu::noinline]] int wait_holding(int timeout, Arguments... arguments) {
  return hooks::wait(
      timeout != 0, [=] { return Call{}(0, arguments...); }, [=] { return Call{}(timeout, arguments...); });
}

/// `call(timeout, arguments...)` is the real call, with a timeout in milliseconds.
template <class Call, class... Arguments>
[[gnu::always_inline]] inline int wait_ms(Call call, int timeout, Arguments... arguments) {
  return coalesce::writer_bit == 0 ? call(timeout, arguments...) : wait_holding<Call>(timeout, arguments...);
}

template <class Span>
bool may_block(const Span* timeout) {
  if (timeout == nullptr) return true;
  if (!is_address(timeout)) return false;
  const auto& [seconds, fraction] = *timeout;
  return seconds != 0 || static_cast<long>(fraction) != 0;
}

/// `call` takes a pointer to the timeout.
template <class Span, class Function>
[[gnu::always_inline]] inline int wait_span(Span* timeout, Function call) {
  if (coalesce::writer_bit == 0) return call(timeout);
  std::remove_const_t<Span> zero{};
  return hooks::wait(
      may_block(timeout), [&] { return call(&zero); }, [=] { return call(timeout); });
}

/// select empties its sets when it finds nothing, so they are put back after the look.
template <class Span, class Function>
[[gnu::noinline]] int select_holding(int count, std::array<fd_set*, 3> sets, Span* timeout, Function call) {
  const auto look = [&] {
    if (count < 0 || count > FD_SETSIZE) return 0;
    const std::size_t bytes = static_cast<std::size_t>((count + NFDBITS - 1) / NFDBITS) * sizeof(fd_mask);
    std::array<fd_set, 3> saved;
    for (std::size_t which = 0; which < sets.size(); ++which) {
      if (sets[which] != nullptr) std::memcpy(&saved[which], sets[which], bytes);
    }
    std::remove_const_t<Span> zero{};
    const int found = call(&zero);
    for (std::size_t which = 0; found == 0 && which < sets.size(); ++which) {
      if (sets[which] != nullptr) std::memcpy(sets[which], &saved[which], bytes);
    }
    return found;
  };
  return hooks::wait(may_block(timeout), look, [=] { return call(timeout); });
}

template <class Span, class Function>
[[gnu::always_inline]] inline int wait_sets(int count, std::array<fd_set*, 3> sets, Span* timeout, Function call) {
  adapt::before_select(count, sets[0], sets[1]);
  return coalesce::writer_bit == 0 ? call(timeout) : select_holding(count, sets, timeout, call);
}

}  // namespace

NAGLE_HOOK int poll(pollfd* fds, nfds_t count, int timeout) {
  adapt::before_poll(fds, count);
  return wait_ms([](int limit, auto... rest) { return REAL(poll)(rest..., limit); }, timeout, fds, count);
}

NAGLE_HOOK int __poll_chk(pollfd* fds, nfds_t count, int timeout, size_t room) {
  adapt::before_poll(fds, std::min<nfds_t>(count, room / sizeof *fds));
  return wait_ms([](int limit, size_t last, auto... rest) { return REAL(__poll_chk)(rest..., limit, last); }, timeout,
                 room, fds, count);
}

NAGLE_HOOK int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  adapt::before_poll(fds, count);
  return wait_span(timeout, [=](const timespec* limit) { return REAL(ppoll)(fds, count, limit, mask); });
}

NAGLE_HOOK int __ppoll_chk(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask, size_t room) {
  adapt::before_poll(fds, std::min<nfds_t>(count, room / sizeof *fds));
  return wait_span(timeout, [=](const timespec* limit) { return REAL(__ppoll_chk)(fds, count, limit, mask, room); });
}

NAGLE_HOOK int select(int count, fd_set* in, fd_set* out, fd_set* urgent, timeval* timeout) {
  return wait_sets(count, {in, out, urgent}, timeout,
                   [=](timeval* limit) { return REAL(select)(count, in, out, urgent, limit); });
}

NAGLE_HOOK int pselect(int count, fd_set* in, fd_set* out, fd_set* urgent, const timespec* timeout,
                       const sigset_t* mask) {
  return wait_sets(count, {in, out, urgent}, timeout,
                   [=](const timespec* limit) { return REAL(pselect)(count, in, out, urgent, limit, mask); });
}

NAGLE_HOOK int epoll_wait(int fd, epoll_event* events, int most, int timeout) {
  return wait_ms([](int limit, auto... rest) { return REAL(epoll_wait)(rest..., limit); }, timeout, fd, events, most);
}

NAGLE_HOOK int epoll_pwait(int fd, epoll_event* events, int most, int timeout, const sigset_t* mask) {
  return wait_ms([](int limit, const sigset_t* last, auto... rest) { return REAL(epoll_pwait)(rest..., limit, last); },
                 timeout, mask, fd, events, most);
}

NAGLE_HOOK int epoll_pwait2(int fd, epoll_event* events, int most, const timespec* timeout, const sigset_t* mask) {
  return wait_span(timeout, [=](const timespec* limit) { return REAL(epoll_pwait2)(fd, events, most, limit, mask); });
}

#if NAGLE_HAS_TIME64_NAMES
NAGLE_HOOK int __ppoll64(pollfd* fds, nfds_t count, const Span64* timeout, const sigset_t* mask) {
  adapt::before_poll(fds, count);
  return wait_span(timeout, [=](const Span64* limit) { return REAL(__ppoll64)(fds, count, limit, mask); });
}

NAGLE_HOOK int __ppoll64_chk(pollfd* fds, nfds_t count, const Span64* timeout, const sigset_t* mask, size_t room) {
  adapt::before_poll(fds, std::min<nfds_t>(count, room / sizeof *fds));
  return wait_span(timeout, [=](const Span64* limit) { return REAL(__ppoll64_chk)(fds, count, limit, mask, room); });
}

NAGLE_HOOK int __select64(int count, fd_set* in, fd_set* out, fd_set* urgent, Span64* timeout) {
  return wait_sets(count, {in, out, urgent}, timeout,
                   [=](Span64* limit) { return REAL(__select64)(count, in, out, urgent, limit); });
}

NAGLE_HOOK int __pselect64(int count, fd_set* in, fd_set* out, fd_set* urgent, const Span64* timeout,
                           const sigset_t* mask) {
  return wait_sets(count, {in, out, urgent}, timeout,
                   [=](const Span64* limit) { return REAL(__pselect64)(count, in, out, urgent, limit, mask); });
}

NAGLE_HOOK int __epoll_pwait2_time64(int fd, epoll_event* events, int most, const Span64* timeout,
                                     const sigset_t* mask) {
  return wait_span(timeout,
                   [=](const Span64* limit) { return REAL(__epoll_pwait2_time64)(fd, events, most, limit, mask); });
}
#endif
