// Opens loopback connections and closes them without EPOLL_CTL_DEL, which is right for a descriptor that nobody has
// duplicated. Prints how many it closed, and how many of those epoll then reported, which it does only while another
// process holds a copy. It listens anew for each, on a port that must be free as soon as it is closed.
// usage: epoll_server SECONDS [MICROSECONDS BETWEEN TWO CONNECTIONS]
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <thread>

namespace {

int must(int result, const char* call) {
  if (result >= 0) return result;
  std::perror(call);
  std::exit(1);
}

class Port {
 public:
  Port() { listen_anew(); }

  void listen_anew() {
    close(listener_);
    listener_ = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    const int on = 1;
    socklen_t length = sizeof address_;
    setsockopt(listener_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    must(bind(listener_, generic(), length), "bind");
    must(listen(listener_, 8), "listen");
    must(getsockname(listener_, generic(), &length), "getsockname");
  }

  /// The client's end, then the server's.
  std::array<int, 2> pair() {
    const int client = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    must(connect(client, generic(), sizeof address_), "connect");
    return {client, must(accept(listener_, nullptr, nullptr), "accept")};
  }

 private:
  sockaddr* generic() { return reinterpret_cast<sockaddr*>(&address_); }

  sockaddr_in address_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  int listener_ = -1;
};

}  // namespace

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  if (argc < 2) return 2;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // for machines with Yama
  const auto end = Clock::now() + std::chrono::seconds{std::strtol(argv[1], nullptr, 10)};
  const std::chrono::microseconds gap{argc > 2 ? std::strtol(argv[2], nullptr, 10) : 100};
  const int epoll = must(epoll_create1(0), "epoll_create1");
  Port port;
  std::deque<std::array<int, 2>> open;
  unsigned long closed = 0;
  unsigned long late = 0;
  while (Clock::now() < end) {
    port.listen_anew();
    epoll_event event{EPOLLIN, {}};
    event.data.u64 = closed + open.size();
    must(epoll_ctl(epoll, EPOLL_CTL_ADD, open.emplace_back(port.pair())[1], &event), "epoll_ctl");
    std::this_thread::sleep_for(gap);
    if (open.size() < 20) continue;
    for (const int fd : open.front()) close(fd);
    open.pop_front();
    std::array<epoll_event, 20> events{};
    for (int at = epoll_wait(epoll, events.data(), events.size(), 0); at-- > 0;)
      late += events[static_cast<std::size_t>(at)].data.u64 == closed ? 1U : 0U;
    ++closed;
  }
  std::printf("%lu closed, %lu reported afterwards\n", closed, late);
}
