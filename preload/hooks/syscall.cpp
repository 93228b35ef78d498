// libc's syscall(), through which programs reach the same kernel calls by number.
#include <fcntl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

#include "connection/descriptors.hpp"
#include "connection/lifecycle.hpp"
#include "connection/options.hpp"
#include "connection/setup.hpp"
#include "connection/sharing.hpp"
#include "connection/traffic.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

// The same on every architecture, and missing from the headers of older systems.
constexpr long kLandlockRestrictSelf = 446;

struct Request {
  long number;
  std::array<long, 6> words;

  [[nodiscard]] int integer(std::size_t index) const { return static_cast<int>(words[index]); }
  long operator()() const { return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]); }
};

long make_child(std::uint64_t flags, const Request& request) {
  const long child = (flags & CLONE_THREAD) != 0 ? request() : spawn_with(request);
  if (child == 0 && (flags & CLONE_VM) == 0) restart_in_bare_child();
  return child;
}

long send_raw_message(const Request& request) {
  const auto* message = reinterpret_cast<const msghdr*>(request.words[1]);
  if (is_address(message)) sending_descriptors(*message);
  return send_in_order(request.integer(0), request.integer(2), request);
}

long control(const Request& request) {
  const bool duplicates = request.integer(1) == F_DUPFD || request.integer(1) == F_DUPFD_CLOEXEC;
  return duplicates ? duplicated(request.integer(0), static_cast<int>(request())) : request();
}

long perform(const Request& request) {
  const int fd = request.integer(0);
  switch (request.number) {
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendfile:
#ifdef SYS_sendfile64
    case SYS_sendfile64:
#endif
    case SYS_shutdown: return send_in_order(fd, 0, request);
    case SYS_sendto:
    case SYS_sendmmsg: return send_in_order(fd, request.integer(3), request);
    case SYS_sendmsg: return send_raw_message(request);
    case SYS_splice: return send_in_order(request.integer(2), 0, request);

    case SYS_connect:
      return connect_with(fd, reinterpret_cast<const sockaddr*>(request.words[1]),
                          static_cast<socklen_t>(request.words[2]), request);
    case SYS_bind:
      return bind_with(fd, reinterpret_cast<const sockaddr*>(request.words[1]),
                       static_cast<socklen_t>(request.words[2]), request);
    case SYS_listen: return listen_with(fd, request);
    case SYS_setsockopt:
      return set_option_with(fd, request.integer(1), request.integer(2),
                             reinterpret_cast<const void*>(request.words[3]), static_cast<socklen_t>(request.words[4]),
                             request);

    case SYS_close: return close_with(fd, request);
    case SYS_close_range:
      return close_range_with(static_cast<unsigned>(fd), static_cast<unsigned>(request.integer(1)),
                              static_cast<unsigned>(request.integer(2)), request);
    case SYS_dup: return duplicated(fd, static_cast<int>(request()));
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3: return duplicate_onto(fd, request.integer(1), request);
#ifdef SYS_fcntl64
    case SYS_fcntl64:
#endif
    case SYS_fcntl: return control(request);
    case SYS_socket:
    case SYS_accept4:
    case SYS_openat: return opened(static_cast<int>(request()));

#ifdef SYS_fork
    case SYS_fork: return make_child(0, request);
#endif
    case SYS_clone: return make_child(static_cast<unsigned long>(request.words[0]), request);
    case SYS_clone3: {
      const auto* arguments = reinterpret_cast<const clone_args*>(request.words[0]);
      return is_address(arguments) ? make_child(arguments->flags, request) : request();
    }
    case SYS_execve:
    case SYS_execveat: return exec_with(request);
    case SYS_exit_group: before_exit(); return request();
    case SYS_kill:
    case SYS_tgkill: before_signal(); return request();

    case SYS_io_setup:
    case SYS_io_uring_setup: began_async_io(); return request();
    case SYS_seccomp: {
      // Programs probe for seccomp with calls that are meant to fail.
      const bool may_work = (fd == SECCOMP_SET_MODE_STRICT && request.words[1] == 0) ||
                            (fd == SECCOMP_SET_MODE_FILTER && request.words[2] != 0);
      return may_work ? enter_sandbox(request) : request();
    }
    case SYS_prctl:
      return call_prctl(request.integer(0), static_cast<unsigned long>(request.words[1]),
                        static_cast<unsigned long>(request.words[2]), request);
    case SYS_chroot:
    case SYS_pivot_root: before_new_root(); return request();
    case SYS_setns: before_new_root(); return call_alone(request);
    case SYS_unshare: return unshare_with(request.words[0], request);
    case SYS_capset:
    // Unlike libc's functions, these change only the thread that calls them.
    case SYS_setuid:
    case SYS_setgid:
    case SYS_setreuid:
    case SYS_setregid:
    case SYS_setresuid:
    case SYS_setresgid:
    case SYS_setfsuid:
    case SYS_setfsgid:
    case SYS_setgroups:
#ifdef SYS_setuid32
    case SYS_setuid32:
    case SYS_setgid32:
    case SYS_setreuid32:
    case SYS_setregid32:
    case SYS_setresuid32:
    case SYS_setresgid32:
    case SYS_setfsuid32:
    case SYS_setfsgid32:
    case SYS_setgroups32:
#endif
    case kLandlockRestrictSelf: return call_alone(request);
    default: return request();
  }
}

}  // namespace

NAGLE_HOOK long syscall(long number, ...) noexcept {
  Request request{number, {}};
  va_list rest;
  va_start(rest, number);
  for (long& word : request.words) word = va_arg(rest, long);
  va_end(rest);
  return perform(request);
}
