// What the library must know about its host's signals. It installs no handler of its own.
#pragma once

#include <csignal>
#include <cstdint>
#include <optional>
#include <string_view>

namespace nagle {

/// Bit N-1 stands for signal N.
using SignalSet = std::uint64_t;

/// While it lives, no handler runs on this thread. One inside another costs nothing.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t before_;
};

/// What the host blocks on this thread, SignalsBlocked aside.
SignalSet blocked_signals();

/// Notes what this thread blocks now, which the caller takes to be outside any signal handler.
void learn_usual_signals();
std::optional<SignalSet> usual_signals();

/// Whether this thread could be inside a signal handler. If its own usual signals are unknown, it goes by another
/// thread's, which are `usual`.
bool may_be_in_handler(SignalSet usual);

/// Whether the kernel would resume a blocking write after any of the host's handlers.
bool handlers_restart_calls();

/// One write that cannot end the host through SIGPIPE or SIGXFSZ.
void write_harmlessly(int fd, std::string_view bytes);

}  // namespace nagle
