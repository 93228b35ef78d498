// The calls that make a connection, and the one that half ends it.
#include <sys/socket.h>

#include "connection/descriptors.hpp"
#include "connection/setup.hpp"
#include "connection/traffic.hpp"
#include "runtime/real.hpp"

using namespace nagle;

NAGLE_HOOK int socket(int domain, int type, int protocol) noexcept {
  return created_socket(opened(REAL(socket)(domain, type, protocol)), domain, type, protocol);
}

NAGLE_HOOK int connect(int fd, const sockaddr* address, socklen_t length) {
  return static_cast<int>(connect_with(fd, address, length, [=] { return REAL(connect)(fd, address, length); }));
}

NAGLE_HOOK int bind(int fd, const sockaddr* address, socklen_t length) noexcept {
  return bind_with(fd, address, length, [=] { return REAL(bind)(fd, address, length); });
}

NAGLE_HOOK int listen(int fd, int backlog) noexcept {
  return listen_with(fd, [=] { return REAL(listen)(fd, backlog); });
}

NAGLE_HOOK int accept(int fd, sockaddr* peer, socklen_t* length) {
  return accept_with(fd, [=] { return REAL(accept)(fd, peer, length); });
}

NAGLE_HOOK int accept4(int fd, sockaddr* peer, socklen_t* length, int flags) {
  return accept_with(fd, [=] { return REAL(accept4)(fd, peer, length, flags); });
}

NAGLE_HOOK int shutdown(int fd, int how) noexcept {
  return shutdown_with(fd, how, [=] { return REAL(shutdown)(fd, how); });
}
