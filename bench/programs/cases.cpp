// Small programs that are hard for the library, for the rows. Each prints its seconds, and works on loopback unless it
// is given an address.
//
// usage: cases PORT COUNT exchange WRITES nagle|nodelay read|header|poll|epoll|stdio|thread
//        cases PORT COUNT connect nagle|nodelay REQUESTS WRITES
//        cases PORT COUNT accept nagle|nodelay
//        cases PORT COUNT lines ADDRESS
//        cases PORT COUNT read-between|stdio-writes|masked-thread|killed-writer|burst-then-getc
#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kLine = 64;
sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
Clock::time_point start;

void check(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "cases: %s failed\n", what);
  _exit(1);
}

/// Numbered lines of 64 bytes, as bench.py expects them.
class Lines {
 public:
  const std::string& next() {
    if (std::exchange(started_, true)) {
      for (std::size_t at = kLine - 2; ++line_[at] > '9'; --at) line_[at] = '0';
    }
    return line_;
  }

 private:
  std::string line_ = std::string(kLine - 1, '0') + '\n';
  bool started_ = false;
};

void put(int fd, std::string_view bytes) {
  check(write(fd, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()), "write");
}

std::string get(
    int fd, std::size_t size, const std::function<void()>& wait = [] {}) {
  std::string bytes(size, '\0');
  for (std::size_t have = 0; have < size;) {
    wait();
    const ssize_t got = read(fd, &bytes[have], size - have);
    check(got > 0, "read");
    have += static_cast<std::size_t>(got);
  }
  return bytes;
}

int with_option(int fd, bool nodelay) {
  const int on = 1;
  check(fd >= 0 && (!nodelay || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0), "opening a socket");
  return fd;
}

int connect_to_peer(bool nodelay = false) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  check(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0, "connect");
  return with_option(fd, nodelay);
}

/// A function that returns the next of `count` answers of `size` bytes, having waited for it in the way named.
std::function<std::string()> reader_of(const std::string& way, int fd, std::size_t size, long count) {
  if (way == "read") return [=] { return get(fd, size); };
  if (way == "header") {
    return [=] {
      std::string answer = get(fd, 2);
      answer += get(fd, 4);
      return answer + get(fd, size - 6);
    };
  }
  if (way == "poll") {
    return [=] {
      pollfd watched{fd, POLLIN, 0};
      return get(fd, size, [&] { poll(&watched, 1, -1); });
    };
  }
  if (way == "epoll") {
    const int epoll = epoll_create1(0);
    epoll_event event{EPOLLIN, {}};
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    return [=]() mutable { return get(fd, size, [&] { epoll_wait(epoll, &event, 1, -1); }); };
  }
  if (way == "stdio") {
    return [size, stream = fdopen(fd, "r")] {
      std::string answer(size, static_cast<char>(getc(stream)));
      check(fread(&answer[1], size - 1, 1, stream) == 1, "fread");
      return answer;
    };
  }
  check(way == "thread", "choosing a reader");
  static sem_t answered;
  static std::string answer;
  sem_init(&answered, 0, 0);
  std::thread([=] {
    for (long done = 0; done < count; ++done) {
      answer = get(fd, size);
      sem_post(&answered);
    }
  }).detach();
  return [] {
    sem_wait(&answered);
    return answer;
  };
}

void ask(int fd, long count, std::size_t writes, const std::function<std::string()>& read_answer) {
  Lines lines;
  std::string request;
  for (; count > 0; --count) {
    for (request.clear(); request.size() < writes * kLine;) {
      const std::string& line = lines.next();
      put(fd, line);
      request += line;
    }
    check(read_answer() == request, "the comparison of the answer");
  }
}

void exchange(long count, std::size_t writes, bool nodelay, const std::string& way) {
  const int fd = connect_to_peer(nodelay);
  const auto read_answer = reader_of(way, fd, writes * kLine, count);
  start = Clock::now();
  ask(fd, count, writes, read_answer);
}

void connect_often(long count, bool nodelay, long requests, std::size_t writes) {
  for (; count > 0; --count) {
    const int fd = connect_to_peer(nodelay);
    ask(fd, requests, writes, reader_of("read", fd, writes * kLine, requests));
    close(fd);
  }
}

/// The read between two writes takes what came before the first, so it acknowledges nothing.
void read_between(long count) {
  for (; count > 0; --count) {
    const int fd = connect_to_peer();
    for (const char* part : {"??", "x", "?"}) {
      put(fd, part);
      check(get(fd, 1) == "!", "the comparison of the answer");
    }
    close(fd);
  }
}

void accept_often(long count, bool nodelay) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  check(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 && listen(listener, 16) == 0,
        "listen");
  for (; count > 0; --count) {
    const int fd = with_option(accept(listener, nullptr, nullptr), nodelay);
    put(fd, get(fd, kLine));
    close(fd);
  }
}

/// libc makes these writes itself, so no hook sees them.
void stdio_writes(long count) {
  FILE* stream = fdopen(connect_to_peer(), "w");
  for (Lines lines; count > 0; --count) check(fputs(lines.next().c_str(), stream) >= 0 && fflush(stream) == 0, "fputs");
  fclose(stream);
}

void masked_thread(long count) {
  const int fd = connect_to_peer();
  std::thread([&] {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    for (Lines lines; count > 0; --count) put(fd, lines.next());
  }).join();
  close(fd);
}

/// Another program writes to the socket until it is killed. Only the requests after that are timed.
void killed_writer(long count) {
  const int fd = connect_to_peer();
  const pid_t child = fork();
  check(child >= 0, "fork");
  if (child == 0) {
    dup2(fd, STDOUT_FILENO);
    execl("/proc/self/exe", "cases", "0", "10000000", "flood", nullptr);
    _exit(1);
  }
  std::this_thread::sleep_for(200ms);
  kill(child, SIGKILL);
  int status = 0;
  check(waitpid(child, &status, 0) == child && WIFSIGNALED(status), "killing the writer");
  std::this_thread::sleep_for(50ms);  // for the peer to catch up
  FILE* stream = fdopen(fd, "w");     // as a shell's echo does
  start = Clock::now();
  for (; count > 0; --count) {
    const auto asked = Clock::now();
    check(fputc('?', stream) != EOF && fflush(stream) == 0, "fputc");
    check(get(fd, 1) == "!", "the comparison of the answer");
    // Only some kills leave a socket corked, which a median would hide. The kernel then holds a request for 200 ms.
    check(Clock::now() - asked < 150ms, "getting an answer within 150 ms");
  }
}

void flood(int fd, long count) {
  for (Lines lines; count > 0; --count) put(fd, lines.next());
}

void lines_with_nodelay(const std::string& host, long count) {
  check(inet_pton(AF_INET, host.c_str(), &address.sin_addr) == 1, "reading the address");
  flood(connect_to_peer(true), count);
}

/// Once a process has had a second thread, glibc takes a lock in every getc and putc.
void burst_then_getc(long count) {
  flood(connect_to_peer(), 200);
  std::this_thread::sleep_for(50ms);
  FILE* from = fopen("/dev/zero", "r");
  FILE* to = fopen("/dev/null", "w");
  start = Clock::now();
  for (; count > 0; --count) putc(getc(from), to);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  address.sin_port = htons(static_cast<std::uint16_t>(std::stoi(words.at(1))));
  const long count = std::stol(words.at(2));
  const auto nodelay = [&](std::size_t at) { return words.at(at) == "nodelay"; };
  const std::map<std::string, std::function<void()>> cases{
      {"exchange", [&] { exchange(count, std::stoul(words.at(4)), nodelay(5), words.at(6)); }},
      {"connect", [&] { connect_often(count, nodelay(4), std::stol(words.at(5)), std::stoul(words.at(6))); }},
      {"read-between", [&] { read_between(count); }},
      {"lines", [&] { lines_with_nodelay(words.at(4), count); }},
      {"accept", [&] { accept_often(count, nodelay(4)); }},
      {"stdio-writes", [&] { stdio_writes(count); }},
      {"masked-thread", [&] { masked_thread(count); }},
      {"killed-writer", [&] { killed_writer(count); }},
      {"flood", [&] { flood(STDOUT_FILENO, count); }},
      {"burst-then-getc", [&] { burst_then_getc(count); }}};
  start = Clock::now();
  cases.at(words.at(3))();
  std::printf("%.9f\n", std::chrono::duration<double>(Clock::now() - start).count());
} catch (const std::exception&) {
  check(false, "reading the arguments");
}
