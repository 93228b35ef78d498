// A client that uses TCP the way many programs do, for better or worse, and a server that checks every byte of it.
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <memory>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "policy/values.hpp"
#include "support/descriptor.hpp"
#include "support/failure.hpp"

namespace nagle {
namespace {

constexpr const char* kUsage = R"(usage: workload serve ADDRESS PORT
       workload send HOST PORT [rounds=1] [writes=1] [size=64] [buffers=SIZE] [nodelay]

serve prints its port, which helps if PORT is 0. In each round, send makes its writes and then waits for the server
to confirm them. It prints the median time of a round in milliseconds.

  a chatty writer            writes=1000000 nodelay
  write, write, read         rounds=100 writes=2
  request and reply          rounds=100 nodelay
  fixed socket buffers       writes=256 size=64K buffers=64K)";

constexpr std::size_t kLargestWrite = 1 << 20;
constexpr std::string_view kConfirmed = "+";

/// The bytes of one connection. They repeat with a prime period, so a write that is lost, doubled or moved shows.
class Stream {
 public:
  /// `size` is at most kLargestWrite.
  std::string_view next(std::size_t size) {
    const std::string_view bytes(pool_.data() + position_, size);
    position_ = (position_ + size) % kPeriod;
    return bytes;
  }

 private:
  static constexpr std::size_t kPeriod = 65'521;

  static const std::string& pool() {
    static const std::string bytes = [] {
      std::string period(kPeriod, '\0');
      std::ranges::generate(period, [random = std::minstd_rand()]() mutable { return static_cast<char>(random()); });
      std::string repeated;
      while (repeated.size() < kPeriod + kLargestWrite) repeated += period;
      return repeated;
    }();
    return bytes;
  }

  const std::string& pool_ = pool();
  std::size_t position_ = 0;
};

struct Habits {
  std::size_t rounds = 1;
  std::size_t writes = 1;
  std::size_t size = 64;
  std::size_t buffers = 0;
  bool nodelay = false;
};

std::size_t parse_count(std::string_view name, std::string_view text, std::size_t most) {
  const Parsed<std::int64_t> count = parse_size(text);
  if (count && count.value > 0 && static_cast<std::size_t>(count.value) <= most) {
    return static_cast<std::size_t>(count.value);
  }
  throw WrongCall(fmt::format("{}: '{}' is not a number from 1 to {}", name, text, most));
}

Habits parse_habits(std::span<char*> words) {
  constexpr std::size_t kMost = 1'000'000'000;
  Habits habits;
  for (std::string_view value : words) {
    const std::string_view name = take_until(value, "=");
    if (name == "rounds") {
      habits.rounds = parse_count(name, value, kMost);
    } else if (name == "writes") {
      habits.writes = parse_count(name, value, kMost);
    } else if (name == "size") {
      habits.size = parse_count(name, value, kLargestWrite);
    } else if (name == "buffers") {
      habits.buffers = parse_count(name, value, kMost);
    } else if (name == "nodelay" && value.empty()) {
      habits.nodelay = true;
    } else {
      throw WrongCall(fmt::format("unknown word '{}'\n{}", name, kUsage));
    }
  }
  return habits;
}

auto resolve(const char* host, const char* port) {
  addrinfo wanted{};
  wanted.ai_family = AF_INET;
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host, port, &wanted, &found)) {
    throw Failure(fmt::format("cannot resolve {} port {}: {}", host, port, gai_strerror(error)));
  }
  return std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>(found, freeaddrinfo);
}

void set_option(const Descriptor& socket, int level, int option, int value) {
  checked(setsockopt(socket.get(), level, option, &value, sizeof value), "set a socket option");
}

std::size_t read_some(const Descriptor& socket, std::span<char> room) {
  return static_cast<std::size_t>(checked(read(socket.get(), room.data(), room.size()), "read"));
}

/// A client first says how many bytes make a round. That and each round get one byte in reply.
void check_client(const Descriptor& client) try {
  std::uint64_t round = 0;
  if (recv(client.get(), &round, sizeof round, MSG_WAITALL) != sizeof round || round == 0) return;
  Stream expected;
  std::vector<char> room(256 * 1024);
  for (;;) {
    write_all(client.get(), kConfirmed);
    for (std::uint64_t left = round; left > 0;) {
      const std::size_t size = read_some(client, std::span(room).first(std::min<std::uint64_t>(left, room.size())));
      if (size == 0) return;
      if (std::string_view(room.data(), size) != expected.next(size)) throw Failure("the data is damaged");
      left -= size;
    }
  }
} catch (const Failure& failure) {
  fmt::print(stderr, "workload: dropped a client: {}\n", failure.what());
}

[[noreturn]] void serve(const addrinfo& address) {
  const Descriptor listener(checked(socket(AF_INET, SOCK_STREAM, 0), "open a socket"));
  set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  checked(bind(listener.get(), address.ai_addr, address.ai_addrlen), "bind");
  checked(listen(listener.get(), SOMAXCONN), "listen");
  sockaddr_in bound{};
  socklen_t size = sizeof bound;
  checked(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size), "find the port");
  write_all(STDOUT_FILENO, fmt::format("{}\n", ntohs(bound.sin_port)));
  for (;;) {
    std::thread(check_client, Descriptor(checked(accept(listener.get(), nullptr, nullptr), "accept"))).detach();
  }
}

void await_confirmation(const Descriptor& server) {
  char reply = 0;
  if (read_some(server, {&reply, 1}) == 0 || reply != kConfirmed[0])
    throw Failure("the server did not confirm the data");
}

void send(const addrinfo& address, const Habits& habits) {
  const Descriptor server(checked(socket(AF_INET, SOCK_STREAM, 0), "open a socket"));
  if (habits.nodelay) set_option(server, IPPROTO_TCP, TCP_NODELAY, 1);
  if (habits.buffers > 0) {
    for (const int option : {SO_SNDBUF, SO_RCVBUF})
      set_option(server, SOL_SOCKET, option, static_cast<int>(habits.buffers));
  }
  checked(connect(server.get(), address.ai_addr, address.ai_addrlen), "connect");
  const std::uint64_t round = std::uint64_t{habits.writes} * habits.size;
  write_all(server.get(), {reinterpret_cast<const char*>(&round), sizeof round});
  await_confirmation(server);

  Stream stream;
  std::vector<std::chrono::duration<double, std::milli>> times;
  while (times.size() < habits.rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t count = 0; count < habits.writes; ++count) write_all(server.get(), stream.next(habits.size));
    await_confirmation(server);
    times.emplace_back(std::chrono::steady_clock::now() - start);
  }
  std::ranges::sort(times);
  fmt::print("{:.3f}\n", times[times.size() / 2].count());
}

void run(std::span<char*> words) {
  const std::string_view verb = words.size() >= 4 ? words[1] : "";
  if (verb == "serve" && words.size() == 4) serve(*resolve(words[2], words[3]));
  if (verb != "send") throw WrongCall(kUsage);
  const Habits habits = parse_habits(words.subspan(4));
  send(*resolve(words[2], words[3]), habits);
}

}  // namespace
}  // namespace nagle

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  nagle::run({argv, static_cast<std::size_t>(argc)});
} catch (const std::exception& error) {
  std::fprintf(stderr, "workload: %s\n", error.what());
  return dynamic_cast<const nagle::WrongCall*>(&error) != nullptr ? 2 : 1;
}
