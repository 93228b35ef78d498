// The calls that wait for descriptors.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "connection/waits.hpp"
#include "hooks/time64.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

// Each hook passes its real call as `real(timeout, arguments...)`, a lambda with no captures. The functions that follow
// a wait are not inlined, so that the hook itself needs no stack frame.

using Limit = std::optional<Duration>;

Duration length_of(int milliseconds) { return milliseconds < 0 ? kForever : std::chrono::milliseconds{milliseconds}; }

/// A timespec, or with `Unit` of microseconds a timeval.
template <class Unit = std::chrono::nanoseconds, class Span>
Duration length_of(const Span* timeout) {
  if (!is_address(timeout)) return timeout == nullptr ? kForever : Duration{};
  const auto& [seconds, padded_fraction] = *timeout;
  const Unit fraction{static_cast<long>(padded_fraction)};
  // The kernel carries a timeval's whole seconds over, and refuses a timespec's.
  const bool is_refused = std::is_same_v<Unit, std::chrono::nanoseconds> && fraction >= std::chrono::seconds{1};
  if (seconds < 0 || fraction < Unit{} || is_refused) return {};
  return seconds > INT32_MAX || fraction > Unit{INT32_MAX} ? kForever : std::chrono::seconds{seconds} + fraction;
}

template <class Span, class Unit = std::chrono::nanoseconds>
Span span_of(Duration length) {
  Span span{};
  auto& [seconds, fraction] = span;
  seconds = static_cast<decltype(seconds)>(length / std::chrono::seconds{1});
  fraction = static_cast<decltype(fraction)>(length % std::chrono::seconds{1} / Unit{1});
  return span;
}

template <class Real>
int call_within(Limit limit, int own, auto... arguments) {
  return Real{}(limit ? static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(*limit).count()) : own,
                arguments...);
}

template <class Real, class Span>
int call_within(Limit limit, const Span* own, auto... arguments) {
  const auto span = span_of<Span>(limit.value_or(Duration{}));
  return Real{}(limit ? &span : own, arguments...);
}

template <class Real>
[[gnu::noinline]] int poll_apart(auto timeout, pollfd* fds, nfds_t count, auto... rest) {
  return poll_followed(fds, count, length_of(timeout),
                       [=](Limit limit) { return call_within<Real>(limit, timeout, fds, count, rest...); });
}

template <class Real>
[[gnu::always_inline]] inline int wait_in_poll(Real real, auto timeout, auto... arguments) {
  return passes_poll() ? real(timeout, arguments...) : poll_apart<Real>(timeout, arguments...);
}

template <class Real>
[[gnu::noinline]] int epoll_apart(auto timeout, auto... arguments) {
  return epoll_followed(length_of(timeout),
                        [=](Limit limit) { return call_within<Real>(limit, timeout, arguments...); });
}

template <class Real>
[[gnu::always_inline]] inline int wait_in_epoll(Real real, auto timeout, auto... arguments) {
  return passes_epoll() ? real(timeout, arguments...) : epoll_apart<Real>(timeout, arguments...);
}

template <class Real, class Span>
[[gnu::noinline]] int pselect_apart(int count, fd_set* in, fd_set* out, fd_set* urgent, const Span* timeout,
                                    const sigset_t* mask) {
  const auto real = [](const Span* limit, const sigset_t* last, auto... rest) { return Real{}(rest..., limit, last); };
  return select_followed(count, {in, out, urgent}, length_of(timeout), [=](Limit limit) {
    return call_within<decltype(real)>(limit, timeout, mask, count, in, out, urgent);
  });
}

/// select also tells the program how much of its timeout is left.
template <class Real, class Span>
[[gnu::noinline]] int select_apart(int count, fd_set* in, fd_set* out, fd_set* urgent, Span* timeout) {
  using Unit = std::chrono::microseconds;
  const Duration whole = length_of<Unit>(timeout);
  const bool is_timed = whole != kForever && whole != Duration{};
  const int ready = select_followed(count, {in, out, urgent}, whole, [&](Limit limit) {
    if (!limit) return Real{}(count, in, out, urgent, timeout);
    auto span = span_of<Span, Unit>(*limit);
    const int found = Real{}(count, in, out, urgent, &span);
    const Duration spent = *limit - length_of<Unit>(&span);
    if (is_timed) *timeout = span_of<Span, Unit>(std::max(length_of<Unit>(timeout) - spent, Duration{}));
    return found;
  });
  if (ready == 0 && is_timed) *timeout = {};
  return ready;
}

template <class Real>
[[gnu::always_inline]] inline int wait_in_select(Real real, auto... arguments) {
  if constexpr (sizeof...(arguments) == 5) {
    return passes_poll() ? real(arguments...) : select_apart<Real>(arguments...);
  } else {
    return passes_poll() ? real(arguments...) : pselect_apart<Real>(arguments...);
  }
}

}  // namespace

NAGLE_HOOK int poll(pollfd* fds, nfds_t count, int timeout) {
  return wait_in_poll([](int limit, auto... rest) { return REAL(poll)(rest..., limit); }, timeout, fds, count);
}

// With too large a count, the fortified forms are to end the program before anything reads the array.
NAGLE_HOOK int __poll_chk(pollfd* fds, nfds_t count, int timeout, size_t room) {
  return count <= room / sizeof *fds ? poll(fds, count, timeout) : REAL(__poll_chk)(fds, count, timeout, room);
}

NAGLE_HOOK int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  return wait_in_poll(
      [](auto limit, pollfd* all, nfds_t size, auto last) { return REAL(ppoll)(all, size, limit, last); }, timeout, fds,
      count, mask);
}

NAGLE_HOOK int __ppoll_chk(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask, size_t room) {
  return count <= room / sizeof *fds ? ppoll(fds, count, timeout, mask)
                                     : REAL(__ppoll_chk)(fds, count, timeout, mask, room);
}

NAGLE_HOOK int select(int count, fd_set* in, fd_set* out, fd_set* urgent, timeval* timeout) {
  return wait_in_select(REAL(select), count, in, out, urgent, timeout);
}

NAGLE_HOOK int pselect(int count, fd_set* in, fd_set* out, fd_set* urgent, const timespec* timeout,
                       const sigset_t* mask) {
  return wait_in_select(REAL(pselect), count, in, out, urgent, timeout, mask);
}

NAGLE_HOOK int epoll_wait(int fd, epoll_event* events, int most, int timeout) {
  return wait_in_epoll([](int limit, auto... rest) { return REAL(epoll_wait)(rest..., limit); }, timeout, fd, events,
                       most);
}

NAGLE_HOOK int epoll_pwait(int fd, epoll_event* events, int most, int timeout, const sigset_t* mask) {
  return wait_in_epoll([](int limit, auto last, auto... rest) { return REAL(epoll_pwait)(rest..., limit, last); },
                       timeout, mask, fd, events, most);
}

NAGLE_HOOK int epoll_pwait2(int fd, epoll_event* events, int most, const timespec* timeout, const sigset_t* mask) {
  return wait_in_epoll([](auto limit, auto last, auto... rest) { return REAL(epoll_pwait2)(rest..., limit, last); },
                       timeout, mask, fd, events, most);
}

#if NAGLE_HAS_TIME64_NAMES
NAGLE_HOOK int __ppoll64(pollfd* fds, nfds_t count, const Span64* timeout, const sigset_t* mask) {
  return wait_in_poll(
      [](auto limit, pollfd* all, nfds_t size, auto last) { return REAL(__ppoll64)(all, size, limit, last); }, timeout,
      fds, count, mask);
}

NAGLE_HOOK int __ppoll64_chk(pollfd* fds, nfds_t count, const Span64* timeout, const sigset_t* mask, size_t room) {
  return count <= room / sizeof *fds ? __ppoll64(fds, count, timeout, mask)
                                     : REAL(__ppoll64_chk)(fds, count, timeout, mask, room);
}

NAGLE_HOOK int __select64(int count, fd_set* in, fd_set* out, fd_set* urgent, Span64* timeout) {
  return wait_in_select(REAL(__select64), count, in, out, urgent, timeout);
}

NAGLE_HOOK int __pselect64(int count, fd_set* in, fd_set* out, fd_set* urgent, const Span64* timeout,
                           const sigset_t* mask) {
  return wait_in_select(REAL(__pselect64), count, in, out, urgent, timeout, mask);
}

NAGLE_HOOK int __epoll_pwait2_time64(int fd, epoll_event* events, int most, const Span64* timeout,
                                     const sigset_t* mask) {
  return wait_in_epoll(
      [](auto limit, auto last, auto... rest) { return REAL(__epoll_pwait2_time64)(rest..., limit, last); }, timeout,
      mask, fd, events, most);
}
#endif
