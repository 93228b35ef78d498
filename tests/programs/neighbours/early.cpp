// A library whose constructor runs before libnagle's, and talks to the port in $EARLY_PORT.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "support/stream.hpp"

namespace {

[[gnu::constructor]] void talk_early() {
  const char* port = getenv("EARLY_PORT");
  if (port == nullptr) return;
  const sockaddr_in peer{AF_INET, htons(static_cast<std::uint16_t>(atoi(port))), {htonl(INADDR_LOOPBACK)}, {}};
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(fd, reinterpret_cast<const sockaddr*>(&peer), sizeof peer) != 0) return;
  int no_delay = 0;
  socklen_t length = sizeof no_delay;
  getsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &no_delay, &length);
  printf("nodelay=%d\n", no_delay);
  for (std::uint64_t offset = 0; offset < 30; ++offset) {
    const char byte = nagle::test::stream_byte(offset);
    if (write(fd, &byte, 1) != 1) return;
  }
}

}  // namespace
