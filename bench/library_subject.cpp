// The programs that library.py compares. Each prints one number, a cost.
//
//   stream CALL SIZE SOCKET      ns per write. CALL: write, writev, send, sendmsg, poll; batch, which joins them by
//                                hand into 64 KiB, or segment, which stops at what one loopback packet holds.
//                                SOCKET: nagle, nodelay, cork, or with TCP_NODELAY: threads, forked.
//   ping SIZE                    ns per round trip
//   spread CONNECTIONS THREADS   ns of the writers' processor time per 64-byte write, in bursts of 256
//   own CONNECTIONS              the same with one writer, less the time in the kernel
//   memory CONNECTIONS           bytes of memory per connection that has gone idle
//   deadline sleep|compute       ns from a held write to its arrival: the 99th percentile
//   idle                         wake-ups in a second without writes
//   start PROGRAM                ns to start PROGRAM and reap it
//   calls CALL FILE N            nothing: N calls on a file, a pipe or a tcp socket, for callgrind and strace to count
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

using Words = std::vector<std::string>;

constexpr double kRunNs = 80e6;
std::array<char, 1 << 20> data;

double clock_ns(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

template <class Number>
Number need(Number result) {
  if (result >= 0) return result;
  perror("subject");
  _exit(1);
}

void set_on(int fd, int option) {
  const int on = 1;
  need(setsockopt(fd, IPPROTO_TCP, option, &on, sizeof on));
}

/// Left alone, the scheduler sometimes puts both ends on one core, which changes the result more than any library.
void pin(int index) {
  cpu_set_t set;
  sched_getaffinity(getppid(), sizeof set, &set);
  int left = index % CPU_COUNT(&set);
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set) && left-- != 0) CPU_CLR(cpu, &set);
  }
  sched_setaffinity(0, sizeof set, &set);
}

/// The peer: it discards or echoes what comes, and closes when its client does.
[[noreturn]] void serve(int listener, bool echo) {
  const int epoll = epoll_create1(0);
  epoll_event event{EPOLLIN, {.fd = listener}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, listener, &event);
  for (;;) {
    need(epoll_wait(epoll, &event, 1, -1));
    const int fd = event.data.fd;
    if (fd == listener) {
      event = {EPOLLIN, {.fd = need(accept(listener, nullptr, nullptr))}};
      set_on(event.data.fd, TCP_NODELAY);
      epoll_ctl(epoll, EPOLL_CTL_ADD, event.data.fd, &event);
    } else if (const ssize_t count = read(fd, data.data(), data.size()); count <= 0) {
      close(fd);
    } else if (echo) {
      need(write(fd, data.data(), static_cast<std::size_t>(count)));
    }
  }
}

/// A peer in a process without the library, on another core.
class Server {
 public:
  explicit Server(const char* kind, bool pinned = true) {
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t length = sizeof address_;
    need(bind(listener, reinterpret_cast<sockaddr*>(&address_), length));
    need(listen(listener, 4096));
    getsockname(listener, reinterpret_cast<sockaddr*>(&address_), &length);
    child_ = need(fork());
    if (child_ == 0) {
      if (pinned) pin(1);
      dup2(listener, 0);
      unsetenv("LD_PRELOAD");
      execl(std::filesystem::read_symlink("/proc/self/exe").c_str(), "subject", kind, nullptr);
      _exit(1);
    }
    close(listener);
    usleep(3000);
    if (pinned) pin(0);
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }

  [[nodiscard]] int connect(const std::string& kind = "nodelay") const {
    const int fd = need(socket(AF_INET, SOCK_STREAM, 0));
    need(::connect(fd, reinterpret_cast<const sockaddr*>(&address_), sizeof address_));
    if (kind != "nagle") set_on(fd, TCP_NODELAY);
    if (kind == "cork") set_on(fd, TCP_CORK);
    return fd;
  }

 private:
  sockaddr_in address_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  pid_t child_ = -1;
};

/// Runs `step` for a fixed time, and stops the clock only when the peer has read everything.
template <class Step, class Flush>
double time_steps(int fd, std::size_t size, Step step, Flush flush) {
  const std::size_t batch = std::clamp<std::size_t>(65536 / size, 1, 1024);
  const double start = clock_ns();
  std::size_t steps = 0;
  for (; clock_ns() - start < kRunNs; steps += batch) {
    for (std::size_t count = 0; count < batch; ++count) step();
  }
  flush();
  shutdown(fd, SHUT_WR);
  need(read(fd, data.data(), 1));
  return (clock_ns() - start) / static_cast<double>(steps);
}

/// As in a forking server: this returns in a child, whose parent has closed the socket and waits.
void hand_to_child(int fd) {
  const pid_t child = need(fork());
  if (child == 0) return;
  close(fd);
  int status = 0;
  waitpid(child, &status, 0);
  _exit(status != 0 ? 1 : 0);
}

double stream(const std::string& call, std::size_t size, const std::string& kind) {
  if (kind == "threads") std::thread(pause).detach();
  const Server server("discard");
  const int fd = server.connect(kind);
  if (kind == "forked") hand_to_child(fd);
  std::array<iovec, 2> parts{{{data.data(), size / 2}, {data.data() + size / 2, size - size / 2}}};
  const msghdr message{nullptr, 0, parts.data(), parts.size(), nullptr, 0, 0};
  pollfd entry{fd, POLLOUT, 0};
  const auto time = [&](auto step) { return time_steps(fd, size, step, [] {}); };
  if (call == "write") return time([&] { need(write(fd, data.data(), size)); });
  if (call == "send") return time([&] { need(send(fd, data.data(), size, MSG_NOSIGNAL)); });
  if (call == "writev") return time([&] { need(writev(fd, parts.data(), 2)); });
  if (call == "sendmsg") return time([&] { need(sendmsg(fd, &message, 0)); });
  if (call == "poll") return time([&] { need(poll(&entry, 1, -1)), need(write(fd, data.data(), size)); });

  static std::array<char, 65536> batch;
  std::size_t used = 0;
  const auto flush = [&] { need(write(fd, batch.data(), std::exchange(used, 0))); };
  const std::size_t limit = call == "segment" ? 65483 : batch.size();
  const auto step = [&] {
    if (used + size > limit) flush();
    std::memcpy(&batch[used], data.data(), size);
    used += size;
  };
  return time_steps(fd, size, step, flush);
}

double ping(std::size_t size) {
  const Server server("echo");
  const int fd = server.connect();
  const auto step = [&] { need(write(fd, data.data(), size)), need(read(fd, data.data(), size)); };
  return time_steps(fd, 1024, step, [] {});
}

std::vector<int> connect_many(const Server& server, std::size_t count) {
  std::vector<int> fds(count);
  for (int& fd : fds) fd = server.connect();
  return fds;
}

void write_burst(int fd, int writes) {
  for (; writes > 0; --writes) need(write(fd, data.data(), 64));
}

double all_ns() { return clock_ns(CLOCK_PROCESS_CPUTIME_ID); }

/// The kernel finds this share by sampling at its ticks, so it takes a long run.
double user_ns() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec) * 1e9 + static_cast<double>(usage.ru_utime.tv_usec) * 1e3;
}

/// The deadline thread's time counts, since it sends for the writers.
double spread(std::size_t connections, std::size_t threads, double (*used_ns)()) {
  constexpr std::size_t kBursts = 200'000;
  const Server server("discard", false);
  const std::vector<int> fds = connect_many(server, connections);
  for (const int fd : fds) write_burst(fd, 8);
  const double start = used_ns();
  {
    std::vector<std::jthread> writers;
    writers.reserve(threads);
    for (std::size_t first = 0; first < threads; ++first) {
      writers.emplace_back([&, first] {
        for (std::size_t burst = first; burst < kBursts; burst += threads) write_burst(fds[burst % fds.size()], 256);
      });
    }
  }
  return (used_ns() - start) / (kBursts * 256);
}

double anonymous_bytes() {
  std::ifstream status("/proc/self/smaps_rollup");
  std::string word;
  while (status >> word && word != "Anonymous:") {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes * 1024;
}

double memory(std::size_t connections) {
  const Server server("discard");
  const auto use = [&](std::size_t count) {
    for (; count > 0; --count) write_burst(server.connect(), 8);
    usleep(400'000);
    return anonymous_bytes();
  };
  const double before = use(100);
  return (use(connections) - before) / static_cast<double>(connections);
}

double deadline(bool computes) {
  const Server server("echo", false);
  const int fd = server.connect();
  const int on = 1;
  need(setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on));
  std::vector<double> delays;
  for (int round = 0; round < 300; ++round) {
    // The echo's time of arrival is the kernel's, so nothing has to watch for it.
    const double start = clock_ns(CLOCK_REALTIME);
    write_burst(fd, 8);
    while (computes && clock_ns(CLOCK_REALTIME) - start < 8e6) {
    }
    if (!computes) usleep(8000);
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(timespec))> control{};
    iovec part{data.data(), 8 * 64};
    msghdr message{nullptr, 0, &part, 1, control.data(), control.size(), 0};
    need(recvmsg(fd, &message, MSG_WAITALL));
    timespec arrival{};
    std::memcpy(&arrival, CMSG_DATA(reinterpret_cast<cmsghdr*>(control.data())), sizeof arrival);
    delays.push_back(static_cast<double>(arrival.tv_sec) * 1e9 + static_cast<double>(arrival.tv_nsec) - start);
  }
  std::ranges::sort(delays);
  return delays[delays.size() * 99 / 100];
}

double idle() {
  const Server server("discard");
  write_burst(server.connect(), 1000);
  const auto switches_after = [](useconds_t pause) {
    usleep(pause);
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
  };
  const long before = switches_after(500'000);
  return static_cast<double>(switches_after(1'000'000) - before - 1);  // less this thread's own sleep
}

double start(std::string program) {
  constexpr int kStarts = 100;
  pin(0);
  const std::array<char*, 2> argv{program.data()};
  const double began = clock_ns();
  for (int count = 0; count < kStarts; ++count) {
    pid_t child = -1;
    need(-posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ));
    waitpid(child, nullptr, 0);
  }
  return (clock_ns() - began) / kStarts;
}

double calls(const std::string& call, const std::string& file, std::size_t count) {
  const Server server("discard");
  std::array<int, 2> ends{};
  need(pipe2(ends.data(), O_NONBLOCK));
  const int fd = file == "tcp"    ? server.connect()
                 : file == "pipe" ? ends[call == "read" ? 0 : 1]
                                  : open("/dev/zero", O_RDWR);
  fcntl(fd, F_SETFL, O_NONBLOCK);
  pollfd entry{fd, POLLOUT, 0};
  const auto repeat = [&](auto step) {
    for (; count > 0; --count) step();
    return 0;
  };
  const msghdr empty{};
  fd_set set{};
  FD_SET(fd, &set);
  if (call == "write") return repeat([&] { return write(fd, data.data(), 1); });
  if (call == "read") return repeat([&] { return read(fd, data.data(), 1); });
  if (call == "sendmsg") return repeat([&] { return sendmsg(fd, &empty, 0); });
  if (call == "poll") return repeat([&] { return poll(&entry, 1, -1); });
  if (call == "ppoll") return repeat([&] { return ppoll(&entry, 1, nullptr, nullptr); });
  return repeat([&] { return select(fd + 1, nullptr, &set, nullptr, nullptr); });
}

double run(const Words& words) {
  const auto number = [&](std::size_t index) { return std::stoul(words.at(index)); };
  const std::string& name = words.at(0);
  if (name == "discard" || name == "echo") serve(0, name == "echo");
  if (name == "stream") return stream(words.at(1), number(2), words.at(3));
  if (name == "ping") return ping(number(1));
  if (name == "spread") return spread(number(1), number(2), all_ns);
  if (name == "own") return spread(number(1), 1, user_ns);
  if (name == "memory") return memory(number(1));
  if (name == "deadline") return deadline(words.at(1) == "compute");
  if (name == "idle") return idle();
  if (name == "start") return start(words.at(1));
  errno = EINVAL;
  return name == "calls" ? calls(words.at(1), words.at(2), number(3)) : need(-1);
}

}  // namespace

int main(int count, char** words) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  printf("%f\n", run({words + 1, words + count}));
}
