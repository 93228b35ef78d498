// The calls after which a write can no longer tell that it is outside a signal handler, and so cannot start the thread.
#include <csignal>

#include "runtime/real.hpp"
#include "runtime/thread.hpp"
#include "sys/pages.hpp"

using namespace nagle;

NAGLE_HOOK int sigprocmask(int how, const sigset_t* set, sigset_t* before) noexcept {
  if (how != SIG_UNBLOCK && set != nullptr) thread::before_signals_are_blocked();
  return REAL(sigprocmask)(how, set, before);
}

NAGLE_HOOK int pthread_sigmask(int how, const sigset_t* set, sigset_t* before) noexcept {
  if (how != SIG_UNBLOCK && set != nullptr) thread::before_signals_are_blocked();
  return REAL(pthread_sigmask)(how, set, before);
}

NAGLE_HOOK int sigaction(int signal, const struct sigaction* action, struct sigaction* before) noexcept {
  if (is_address(action) && (action->sa_flags & SA_NODEFER) != 0) thread::before_undeferred_handler();
  return REAL(sigaction)(signal, action, before);
}

// This is `signal` in strict ISO C.
NAGLE_HOOK sighandler_t __sysv_signal(int signal, sighandler_t handler) noexcept {
  thread::before_undeferred_handler();
  return REAL(__sysv_signal)(signal, handler);
}

NAGLE_HOOK sighandler_t sysv_signal(int signal, sighandler_t handler) noexcept {
  return __sysv_signal(signal, handler);
}
