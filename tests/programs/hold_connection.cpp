// Holds a loopback connection to itself, marked as bulk and with TCP_NODELAY, until its input ends. Then it prints the
// options that it finds, and whether the connection still carries bytes.
// usage: hold_connection [4|6] [protected]
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <string_view>

namespace {

void set(int fd, int level, int name, int value) { setsockopt(fd, level, name, &value, sizeof value); }

int get(int fd, int level, int name) {
  int value = 0;
  socklen_t length = sizeof value;
  syscall(SYS_getsockopt, fd, level, name, &value, &length);  // past the library
  return value;
}

}  // namespace

int main(int argc, char** argv) {
  const bool v6 = argc > 1 && std::string_view(argv[1]) == "6";
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // for machines with Yama
  if (argc > 2) prctl(PR_SET_DUMPABLE, 0);

  sockaddr_in6 address6{AF_INET6, 0, 0, in6addr_loopback, 0};
  sockaddr_in address4{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* address = v6 ? reinterpret_cast<sockaddr*>(&address6) : reinterpret_cast<sockaddr*>(&address4);
  socklen_t length = v6 ? sizeof address6 : sizeof address4;
  const int listener = socket(address->sa_family, SOCK_STREAM, 0);
  const int client = socket(address->sa_family, SOCK_STREAM, 0);
  if (bind(listener, address, length) != 0 || listen(listener, 1) != 0 ||
      getsockname(listener, address, &length) != 0 || connect(client, address, length) != 0) {
    std::perror("hold_connection");
    return 1;
  }
  const int server = accept(listener, nullptr, nullptr);
  const int level = v6 ? int{IPPROTO_IPV6} : int{IPPROTO_IP};
  const int marking = v6 ? IPV6_TCLASS : IP_TOS;
  set(client, IPPROTO_TCP, TCP_NODELAY, 1);
  set(client, level, marking, 0x08);
  std::printf("%d\n", getpid());
  std::fflush(stdout);

  while (std::getchar() != EOF) {
  }
  char congestion[16] = {};
  socklen_t room = sizeof congestion - 1;
  getsockopt(client, IPPROTO_TCP, TCP_CONGESTION, congestion, &room);
  char byte = 0;
  const bool carries = write(client, "x", 1) == 1 && read(server, &byte, 1) == 1 && byte == 'x';
  std::printf("found nodelay=%d tos=%d carries=%d congestion=%s\n", get(client, IPPROTO_TCP, TCP_NODELAY),
              get(client, level, marking), carries ? 1 : 0, congestion);
}
