// Steps that make sockets, and set and read their options.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>
#include <utility>

#include "host.hpp"

namespace host {
namespace {

int family = AF_INET;

std::pair<int, int> option_named(const std::string& name) {
  static const std::map<std::string, std::pair<int, int>> options{
      {"nodelay", {IPPROTO_TCP, TCP_NODELAY}},
      {"cork", {IPPROTO_TCP, TCP_CORK}},
      {"congestion", {IPPROTO_TCP, TCP_CONGESTION}},
      {"lowat", {IPPROTO_TCP, TCP_NOTSENT_LOWAT}},
      {"mss", {IPPROTO_TCP, TCP_MAXSEG}},
      {"keepidle", {IPPROTO_TCP, TCP_KEEPIDLE}},
      {"keepintvl", {IPPROTO_TCP, TCP_KEEPINTVL}},
      {"keepcnt", {IPPROTO_TCP, TCP_KEEPCNT}},
      {"user_timeout", {IPPROTO_TCP, TCP_USER_TIMEOUT}},
      {"syncnt", {IPPROTO_TCP, TCP_SYNCNT}},
      {"quickack", {IPPROTO_TCP, TCP_QUICKACK}},
      {"tos", {IPPROTO_IP, IP_TOS}},
      {"tclass", {IPPROTO_IPV6, IPV6_TCLASS}},
      {"sndbuf", {SOL_SOCKET, SO_SNDBUF}},
      {"rcvbuf", {SOL_SOCKET, SO_RCVBUF}},
      {"rcvlowat", {SOL_SOCKET, SO_RCVLOWAT}},
      {"buf_lock", {SOL_SOCKET, 72}},
      {"rate", {SOL_SOCKET, SO_MAX_PACING_RATE}},
      {"keepalive", {SOL_SOCKET, SO_KEEPALIVE}},
      {"priority", {SOL_SOCKET, SO_PRIORITY}},
      {"mark", {SOL_SOCKET, SO_MARK}},
      {"error", {SOL_SOCKET, SO_ERROR}},
      {"debug", {SOL_SOCKET, SO_DEBUG}},  // number 1, like TCP_NODELAY and IP_TOS
  };
  return options.at(name);
}

template <class Get>
void say_option(const std::string& name, Get get) {
  const auto [level, number] = option_named(name);
  std::array<int, 4> value{};
  socklen_t length = name == "congestion" ? sizeof value : sizeof(int);
  if (tell(get(level, number, value.data(), &length)) < 0) return;
  say(name + '=' + (name == "congestion" ? reinterpret_cast<const char*>(value.data()) : std::to_string(value[0])));
}

void make_socket(const Arguments& arguments) {
  const std::string kind = arguments.text(0, "4");
  family = kind.ends_with("6") || kind == "mapped" ? AF_INET6 : AF_INET;
  const int flags = arguments.text(1) == "nonblock" ? SOCK_NONBLOCK | SOCK_CLOEXEC : 0;
  const int type = kind == "udp" ? SOCK_DGRAM : SOCK_STREAM;
  fd = static_cast<int>(need(socket(family, type | flags, kind.starts_with("mptcp") ? 262 : 0), "socket"));
  if (kind == "mapped") family = AF_UNSPEC;
}

struct Loopback {
  explicit Loopback(int port) {
    const auto wire_port = htons(static_cast<std::uint16_t>(port));
    if (family == AF_INET) {
      storage.v4 = {AF_INET, wire_port, {htonl(INADDR_LOOPBACK)}, {}};
      return;
    }
    storage.v6.sin6_family = AF_INET6;
    storage.v6.sin6_port = wire_port;
    inet_pton(AF_INET6, family == AF_INET6 ? "::1" : "::ffff:127.0.0.1", &storage.v6.sin6_addr);
  }

  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } storage{};
  socklen_t length = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
};

void connect_to(const Arguments& arguments) {
  if (fd < 0) make_socket({});
  const Loopback peer(arguments.integer(0));
  if (connect(fd, &peer.storage.any, peer.length) == 0) return;
  if (errno != EINPROGRESS) return static_cast<void>(tell(-1));
  pollfd entry{fd, POLLOUT, 0};
  need(poll(&entry, 1, -1), "poll");
}

/// abandon-connect:PORT:PORT closes a socket that another thread is connecting, and connects one with the same number.
void abandon_connect(const Arguments& ports) {
  make_socket({});
  const Loopback silent(ports.integer(0));
  std::thread waiting([&silent, first = fd] { tell(connect(first, &silent.storage.any, silent.length)); });
  usleep(200'000);
  close(std::exchange(fd, -1));
  connect_to({{ports.text(1)}});
  waiting.join();
}

/// bind:ADDRESS[:PORT], for IPv4.
void bind_to(const Arguments& arguments) {
  sockaddr_in own{AF_INET, htons(static_cast<std::uint16_t>(arguments.integer(1))), {}, {}};
  inet_pton(AF_INET, arguments.text(0).c_str(), &own.sin_addr);
  need(bind(fd, reinterpret_cast<sockaddr*>(&own), sizeof own), "bind");
}

void say_device(const Arguments& /*unused*/) {
  std::array<char, 16> name{};
  socklen_t length = name.size();
  need(getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name.data(), &length), "getsockopt");
  say(std::string("device=") + name.data());
}

void listen_and_say_port(const Arguments& /*unused*/) {
  if (fd < 0) make_socket({});
  Loopback own(0);
  need(bind(fd, &own.storage.any, own.length), "bind");
  need(listen(fd, 8), "listen");
  need(getsockname(fd, &own.storage.any, &own.length), "getsockname");
  say(std::to_string(ntohs(own.storage.v4.sin_port)));
}

}  // namespace

void add_socket_steps(Steps& steps) {
  steps["socket"] = make_socket;
  steps["connect"] = connect_to;
  steps["connect-in-masked-thread"] = [](const Arguments& port) {
    std::thread([&port] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      connect_to(port);
    }).join();
    usleep(10'000);  // The kernel lists a thread for a moment longer than join waits.
  };
  steps["connect-in-handler"] = [](const Arguments& port) {
    static const Arguments* given;
    given = &port;
    signal(SIGUSR1, [](int) { connect_to(*given); });  // NOLINT(bugprone-signal-handler): that is what is being tested
    pthread_kill(pthread_self(), SIGUSR1);
  };
  steps["abandon-connect"] = abandon_connect;
  steps["begin-connect"] = [](const Arguments& arguments) {
    const Loopback peer(arguments.integer(0));
    tell(connect(fd, &peer.storage.any, peer.length));
  };
  steps["syscall-connect"] = [](const Arguments& arguments) {
    const Loopback peer(arguments.integer(0));
    tell(syscall(SYS_connect, fd, &peer.storage, peer.length));
  };
  steps["await-connect"] = [](auto&) {
    pollfd entry{fd, POLLOUT, 0};
    need(poll(&entry, 1, -1), "poll");
  };
  steps["bind"] = bind_to;
  steps["say-device"] = say_device;
  steps["listen"] = listen_and_say_port;
  steps["accept"] = [](auto&) { fd = static_cast<int>(need(accept(fd, nullptr, nullptr), "accept")); };
  steps["accept4"] = [](auto&) { fd = static_cast<int>(need(accept4(fd, nullptr, nullptr, SOCK_CLOEXEC), "accept4")); };
  steps["nonblock"] = [](const Arguments& on) { fcntl(fd, F_SETFL, on.number(0, 1) != 0 ? O_NONBLOCK : 0); };
  steps["raw-connect"] = [](const Arguments& arguments) {
    const Loopback peer(arguments.integer(0));
    need(raw(SYS_connect, fd, reinterpret_cast<long>(&peer.storage), static_cast<long>(peer.length)), "connect");
  };
  steps["raw-udp"] = [](auto&) { fd = static_cast<int>(need(raw(SYS_socket, AF_INET, SOCK_DGRAM), "socket")); };
  steps["fastopen"] = [](const Arguments& arguments) {
    const Loopback peer(arguments.integer(0));
    const char byte = nagle::test::stream_byte(sent++);
    need(sendto(fd, &byte, 1, MSG_FASTOPEN, &peer.storage.any, peer.length), "sendto");
  };
  // set:NAME:VALUE[:LENGTH]
  steps["set"] = [](const Arguments& arguments) {
    const auto [level, number] = option_named(arguments.text(0));
    const std::string name = arguments.text(1);
    if (number == TCP_CONGESTION && level == IPPROTO_TCP) {
      tell(setsockopt(fd, level, number, name.data(), static_cast<socklen_t>(name.size())));
    } else {
      const int value = name == "null" ? 0 : arguments.integer(1);
      tell(setsockopt(fd, level, number, name == "null" ? nullptr : &value,
                      static_cast<socklen_t>(arguments.integer(2, 4))));
    }
  };
  steps["raw-set"] = [](const Arguments& arguments) {
    const auto [level, number] = option_named(arguments.text(0));
    const int value = arguments.integer(1);
    need(raw(SYS_setsockopt, fd, level, number, reinterpret_cast<long>(&value), sizeof value), "setsockopt");
  };
  steps["get"] = [](const Arguments& arguments) {
    say_option(arguments.text(0), [](auto... rest) { return getsockopt(fd, rest...); });
  };
  steps["kernel"] = [](const Arguments& arguments) {
    say_option(arguments.text(0), [](int level, int number, int* value, socklen_t* length) {
      return raw(SYS_getsockopt, fd, level, number, reinterpret_cast<long>(value), reinterpret_cast<long>(length));
    });
  };
  steps["send-timeout"] = [](const Arguments& arguments) {
    const timeval limit{0, arguments.integer(0) * 1000};
    need(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit), "setsockopt");
  };
}

}  // namespace host
