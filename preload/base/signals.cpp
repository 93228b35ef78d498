#include "base/signals.hpp"

#include <pthread.h>

#include "base/clock.hpp"
#include "base/errno.hpp"
#include "base/kernel.hpp"

namespace nagle {
namespace {

constexpr int kLastSignal = 64;

constexpr SignalSet bit_of(int signal) { return SignalSet{1} << (signal - 1); }

/// Whether `test(signal, flags)` holds for some signal that has a handler.
template <class Test>
bool any_handler(Test test) {
  const KeepErrno keep;
  for (int signal = 1; signal <= kLastSignal; ++signal) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) != 0) continue;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN && test(signal, action.sa_flags)) return true;
  }
  return false;
}

}  // namespace

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

SignalSet blocked_signals() {
  SignalSet set = 0;
  kernel::call(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &set, sizeof set);
  return set;
}

bool may_be_in_handler(SignalSet usual) {
  // The kernel blocks a signal while its handler runs, unless SA_NODEFER hides that. Sanitizers and language runtimes
  // use that flag for faults, whose handlers send nothing.
  constexpr SignalSet kFaults = bit_of(SIGSEGV) | bit_of(SIGBUS) | bit_of(SIGFPE) | bit_of(SIGILL) | bit_of(SIGTRAP);
  const SignalSet unusual = blocked_signals() & ~usual;
  return any_handler([unusual](int signal, int flags) {
    return (bit_of(signal) & ((flags & SA_NODEFER) != 0 ? unusual | ~kFaults : unusual)) != 0;
  });
}

bool handlers_restart_calls() {
  return !any_handler([](int, int flags) { return (flags & SA_RESTART) == 0; });
}

void write_harmlessly(int fd, std::string_view bytes) {
  const SignalSet fatal = bit_of(SIGPIPE) | bit_of(SIGXFSZ);
  SignalSet before = 0;
  SignalSet pending = 0;
  kernel::call(SYS_rt_sigprocmask, SIG_BLOCK, &fatal, &before, sizeof fatal);
  kernel::call(SYS_rt_sigpending, &pending, sizeof pending);
  const long result = kernel::call(SYS_write, fd, bytes.data(), bytes.size());
  if (result == -EPIPE || result == -EFBIG) {
    const SignalSet raised = bit_of(result == -EPIPE ? SIGPIPE : SIGXFSZ) & ~pending;
    const KernelSpan no_wait{Duration{}};
    kernel::call(SYS_rt_sigtimedwait, &raised, nullptr, &no_wait, sizeof raised);
  }
  kernel::call(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof before);
}

}  // namespace nagle
