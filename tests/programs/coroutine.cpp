// Uses a connection to itself from a coroutine, and prints how many bytes of the coroutine's stack that took.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/select.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

namespace {

std::array<char, 65536> bytes;
fd_set readable;

void need(bool worked) {
  if (!worked) abort();
}

void use_connection() {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* any = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  need(bind(listener, any, length) == 0 && listen(listener, 1) == 0 && getsockname(listener, any, &length) == 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  const int bulk = 8;
  need(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 && connect(client, any, length) == 0);
  need(setsockopt(client, IPPROTO_IP, IP_TOS, &bulk, sizeof bulk) == 0);
  const int server = accept(listener, nullptr, nullptr);
  for (int round = 0; round < 40; ++round) {
    for (int count = 0; count < 1000; ++count) need(write(client, bytes.data(), 8) == 8);
    FD_SET(server, &readable);
    pollfd entry{server, POLLIN, 0};
    need(select(server + 1, &readable, nullptr, nullptr, nullptr) == 1 && poll(&entry, 1, -1) == 1);
    need(recv(server, bytes.data(), 8000, MSG_WAITALL) == 8000);
  }
  need(close(client) == 0 && close(server) == 0);
}

}  // namespace

int main() {
  constexpr char kPaint = 0x5a;
  alignas(16) static std::array<char, 65536> stack;
  stack.fill(kPaint);
  static ucontext_t outside;
  static ucontext_t inside;
  getcontext(&inside);
  inside.uc_stack = {.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
  inside.uc_link = &outside;
  makecontext(&inside, use_connection, 0);
  swapcontext(&outside, &inside);
  std::printf("%td\n", stack.end() - std::ranges::find_if(stack, [](char byte) { return byte != kPaint; }));
}
