// One end of a transfer over loopback.
//   transfer sink FILE           listens on a free port, writes its number to FILE, and reads each caller to the end
//   transfer send FILE [BYTES]   sends BYTES, or else stdin, with TCP_NODELAY and bulk marking, as ssh does; then
//                                prints what the kernel has in force
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>

namespace {

template <class Result>
Result must(Result result, const char* call) {
  if (result >= 0) return result;
  std::perror(call);
  std::exit(1);
}

void drain(int fd) {
  std::array<char, 65536> block{};
  while (read(fd, block.data(), block.size()) > 0) {
  }
  close(fd);
}

[[noreturn]] void sink(int fd, sockaddr_in address, const std::string& port_file) {
  socklen_t length = sizeof address;
  must(bind(fd, reinterpret_cast<sockaddr*>(&address), length), "bind");
  must(getsockname(fd, reinterpret_cast<sockaddr*>(&address), &length), "getsockname");
  std::ofstream(port_file) << ntohs(address.sin_port);
  must(listen(fd, 16), "listen");
  std::ofstream(port_file + ".pid") << getpid();
  for (;;) drain(must(accept(fd, nullptr, nullptr), "accept"));
}

int set_and_read_back(int fd, int level, int name, int value) {
  socklen_t length = sizeof value;
  must(setsockopt(fd, level, name, &value, length), "setsockopt");
  must(syscall(SYS_getsockopt, fd, level, name, &value, &length), "getsockopt");  // past the library
  return value;
}

void send_all(int fd, sockaddr_in address, const std::string& port_file, std::string_view bytes) {
  std::uint16_t port = 0;
  std::ifstream(port_file) >> port;
  address.sin_port = htons(port);
  must(connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), "connect");
  std::printf("nodelay=%d ", set_and_read_back(fd, IPPROTO_TCP, TCP_NODELAY, 1));
  std::printf("tos=%d\n", set_and_read_back(fd, IPPROTO_IP, IP_TOS, 8));
  while (!bytes.empty())
    bytes.remove_prefix(static_cast<std::size_t>(must(write(fd, bytes.data(), bytes.size()), "write")));
  must(shutdown(fd, SHUT_WR), "shutdown");
  drain(fd);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const int fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  if (std::string_view(argv[1]) == "sink") sink(fd, address, argv[2]);
  send_all(fd, address, argv[2],
           argc > 3 ? std::string(std::strtoul(argv[3], nullptr, 10), 'x')
                    : std::string(std::istreambuf_iterator<char>(std::cin), {}));
}
