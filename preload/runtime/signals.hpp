// What the library must know about its host's signals. It installs no handler of its own.
#pragma once

#include <csignal>
#include <string_view>

namespace nagle {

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

bool blocks_a_signal();
/// The kernel blocks a signal while its handler runs. So a thread is outside any if it blocks none, and no handler has
/// SA_NODEFER.
bool is_surely_outside_handler();
/// Whether this thread blocks a signal that has a handler, as it would inside that handler.
bool blocks_a_handled_signal();

/// Whether the kernel would resume a blocking write after any of the host's handlers.
bool handlers_restart_calls();

/// One write that cannot end the host through SIGPIPE or SIGXFSZ.
void write_harmlessly(int fd, std::string_view bytes);

}  // namespace nagle
