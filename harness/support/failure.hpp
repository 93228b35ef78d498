// How the command fails and warns. main turns an exception into one line on stderr and an exit status.
#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

namespace nagle {

/// Something could not be done. The text says what, and what to do next.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The command was called wrongly: a bad flag, policy or link.
struct WrongCall : Failure {
  using Failure::Failure;
};

/// A program could not be started. `status` is 127 if it was not found, else 126.
struct CannotExecute : Failure {
  CannotExecute(const std::string& program, int error, std::string_view hint = "")
      : Failure(fmt::format("cannot run '{}': {}{}{}", program, std::strerror(error), hint.empty() ? "" : "; ", hint)),
        status(error == ENOENT ? 127 : 126) {}
  int status;
};

/// SIGINT, SIGTERM or SIGHUP came. Destructors clean up on the way to main, which then dies of the signal.
struct Interrupted {
  int signal;
};

/// Passes a system call's result through, or throws "cannot WHAT: REASON" if it is negative.
template <class Result>
Result checked(Result result, std::string_view what) {
  if (result < 0) throw Failure(fmt::format("cannot {}: {}", what, std::strerror(errno)));
  return result;
}

/// What was printed to stdout before comes first.
inline void warn(std::string_view text) {
  std::fflush(stdout);
  std::fputs(fmt::format("nagle: warning: {}\n", text).c_str(), stderr);
}

}  // namespace nagle
