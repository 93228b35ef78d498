// The calls that make a connection, and the one that half ends it.
#include <sys/socket.h>

#include "hooks/descriptors.hpp"
#include "hooks/real.hpp"
#include "hooks/traffic.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"

using namespace nagle;
using namespace nagle::hooks;

namespace {

int accept_with(int listener, Call call) {
  const bool is_ours = govern::examine(listener).connection() != nullptr;
  before_input(listener);
  const int fd = opened(static_cast<int>(call()));
  if (fd >= 0 && is_ours) govern::accepted(fd);
  return fd;
}

}  // namespace

NAGLE_HOOK int socket(int domain, int type, int protocol) noexcept {
  const int fd = opened(REAL(socket)(domain, type, protocol));
  if (fd < 0 || !is_tcp(domain, type, protocol) || !process::may_act()) return fd;
  govern::created(fd);
  if (rules::may_buffer()) coalesce::prepare_lending();
  return fd;
}

NAGLE_HOOK int connect(int fd, const sockaddr* address, socklen_t length) {
  return static_cast<int>(connect_and_send(fd, address, length, [=] { return REAL(connect)(fd, address, length); }));
}

NAGLE_HOOK int listen(int fd, int backlog) noexcept {
  Connection* listener = govern::examine(fd).connection();
  if (listener != nullptr && listener->role != Role::connected && process::may_act()) {
    govern::before_listen(*listener, fd);
  }
  return REAL(listen)(fd, backlog);
}

NAGLE_HOOK int accept(int fd, sockaddr* peer, socklen_t* length) {
  return accept_with(fd, [=] { return REAL(accept)(fd, peer, length); });
}

NAGLE_HOOK int accept4(int fd, sockaddr* peer, socklen_t* length, int flags) {
  return accept_with(fd, [=] { return REAL(accept4)(fd, peer, length, flags); });
}

NAGLE_HOOK int shutdown(int fd, int how) noexcept {
  Connection* connection = govern::follow(fd);
  if (connection == nullptr || (how != SHUT_WR && how != SHUT_RDWR)) return REAL(shutdown)(fd, how);
  // Another thread's write must now get the kernel's own answer.
  coalesce::stop_buffering(*connection);
  const int error = coalesce::take_error(*connection);
  const int result = REAL(shutdown)(fd, how);
  return error != 0 ? fail_with(error) : result;
}
