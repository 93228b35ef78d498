#include "runtime/signals.hpp"

#include <pthread.h>

#include "sys/clock.hpp"
#include "sys/errno.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

/// Bit N-1 stands for signal N.
using SignalSet = std::uint64_t;

constexpr int kLastSignal = 64;

constexpr SignalSet bit_of(int signal) { return SignalSet{1} << (signal - 1); }

[[gnu::tls_model("initial-exec")]] constinit thread_local const sigset_t* outermost = nullptr;

/// Whether `test(signal, has_handler, flags)` holds for some signal.
template <class Test>
bool any_action(Test test) {
  const KeepErrno keep;
  for (int signal = 1; signal <= kLastSignal; ++signal) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) != 0) continue;
    const bool has_handler = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    if (test(signal, has_handler, static_cast<unsigned>(action.sa_flags))) return true;
  }
  return false;
}

/// What the host blocks on this thread, SignalsBlocked aside.
SignalSet blocked_signals() {
  SignalSet set = 0;
  if (outermost != nullptr) {
    std::memcpy(&set, outermost, sizeof set);
  } else {
    kernel::call(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &set, sizeof set);
  }
  return set;
}

}  // namespace

SignalsBlocked::SignalsBlocked() {
  if (outermost != nullptr) return;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
  outermost = &before_;
}

SignalsBlocked::~SignalsBlocked() {
  if (outermost != &before_) return;
  outermost = nullptr;
  pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

bool blocks_a_signal() { return blocked_signals() != 0; }

bool is_surely_outside_handler() {
  // Whether a blocked signal still has a handler says nothing: many remove theirs.
  if (blocks_a_signal()) return false;
  // Sanitizers and language runtimes use SA_NODEFER for faults, whose handlers send nothing.
  constexpr SignalSet kFaults = bit_of(SIGSEGV) | bit_of(SIGBUS) | bit_of(SIGFPE) | bit_of(SIGILL) | bit_of(SIGTRAP);
  return !any_action([](int signal, bool has_handler, unsigned flags) {
    if ((flags & SA_NODEFER) == 0) return false;
    return has_handler ? (bit_of(signal) & kFaults) == 0 : (flags & SA_RESETHAND) != 0;
  });
}

bool blocks_a_handled_signal() {
  const SignalSet blocked = blocked_signals();
  return blocked != 0 && any_action([blocked](int signal, bool has_handler, unsigned flags) {
           return (blocked & bit_of(signal)) != 0 && (has_handler || (flags & SA_RESETHAND) != 0);
         });
}

bool handlers_restart_calls() {
  return !any_action([](int, bool has_handler, unsigned flags) { return has_handler && (flags & SA_RESTART) == 0; });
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
