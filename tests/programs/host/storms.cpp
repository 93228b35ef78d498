// Steps in which writes collide with threads, signals, forks and cancellation. Each writer sends tagged bytes, and
// the step says how many each had accepted.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <thread>

#include "host.hpp"

namespace host {
namespace {

std::array<std::atomic<unsigned>, 8> counts;

void write_tagged(int to, unsigned writer) {
  const char byte = nagle::test::tagged_byte(writer, counts[writer]);
  while (write(to, &byte, 1) != 1) need(errno == EINTR ? 0 : -1, "write");
  ++counts[writer];
}

void say_counts() {
  std::string line;
  for (const auto& count : counts) line += std::to_string(count) + ' ';
  say(line);
}

void set_alarms(void (*handler)(int), int flags, int microseconds) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(SIGALRM, &action, nullptr);
  const itimerval timer{{0, microseconds}, {0, microseconds}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

/// Four threads write, two of them through duplicates that come and go, while they also wait and set options.
void thread_storm(const Arguments& writes) {
  const auto run = [&](unsigned writer) {
    int own = fd;
    for (long count = 0; count < writes.number(0); ++count) {
      write_tagged(own, writer);
      if (writer >= 2 && count % 1000 == 0) {
        if (own != fd) close(own);
        own = dup(fd);
      }
      if (writer == 0 && count % 5000 == 0) poll(nullptr, 0, 1);
      const int on = static_cast<int>(count / 3000 % 2);
      if (writer == 1 && count % 3000 == 0) setsockopt(own, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
  };
  {
    const std::array<std::jthread, 4> threads{std::jthread(run, 0), std::jthread(run, 1), std::jthread(run, 2),
                                              std::jthread(run, 3)};
  }
  say_counts();
}

/// This thread streams, so the buffer is biased to it, while another keeps revoking that with a write of its own.
void rival_storm(const Arguments& writes) {
  std::atomic<bool> done = false;
  std::thread rival([&] {
    for (long count = 0; count < writes.number(0); ++count) {
      write_tagged(fd, 1);
      usleep(100);
    }
    done = true;
  });
  while (!done) write_tagged(fd, 0);
  rival.join();
  say_counts();
}

/// Another thread shuts the socket down while this one streams.
void shutdown_storm(const Arguments& microseconds) {
  std::thread rival([&] {
    while (counts[0] == 0) sched_yield();
    usleep(static_cast<useconds_t>(microseconds.number(0)));
    need(shutdown(fd, SHUT_WR), "shutdown");
  });
  const std::string block(4000, '\xff');
  for (ssize_t count = 0; (count = send(fd, block.data(), block.size(), MSG_NOSIGNAL)) > 0;) {
    counts[0] += static_cast<unsigned>(count);
  }
  rival.join();
  say(std::to_string(counts[0]));
}

void signal_storm(const Arguments& alarms) {
  set_alarms([](int) { write_tagged(fd, 1); }, SA_RESTART, 200);
  while (counts[1] < static_cast<unsigned>(alarms.number(0))) write_tagged(fd, 0);
  set_alarms(SIG_IGN, 0, 0);
  say_counts();
}

/// A write that is jumped out of may or may not have happened, so the bytes before the last step are all alike.
void jump_storm(const Arguments& jumps) {
  static sigjmp_buf landing;
  static volatile long landings = 0;
  if (sigsetjmp(landing, 1) != 0) {
    landings = landings + 1;
  } else {
    set_alarms([](int) { siglongjmp(landing, 1); }, 0, 300);
  }
  while (landings < jumps.number(0)) need(write(fd, "\xff", 1), "write");
  set_alarms(SIG_IGN, 0, 0);
  for (int count = 0; count < 1000; ++count) write_tagged(fd, 0);
  say_counts();
}

/// One thread writes while another forks children that write, close and make sockets.
void fork_storm(const Arguments& forks) {
  std::atomic<bool> done = false;
  std::thread writer([&] {
    for (; !done; close(socket(AF_INET, SOCK_STREAM, 0))) {
      for (int count = 0; count < 20; ++count) write_tagged(fd, 0);
    }
  });
  for (long left = forks.number(0); left > 0; --left) {
    const pid_t child = fork();
    if (child == 0) {
      for (int count = 0; count < 3; ++count) write_tagged(fd, 1);
      close(socket(AF_INET, SOCK_STREAM, 0));
      close(fd);
      _exit(0);
    }
    await_child(child);
    counts[1] += 3;
  }
  done = true;
  writer.join();
  say_counts();
}

/// One thread streams, while this one takes turns with children that then close the socket. So the socket keeps passing
/// from shared to private, and a byte that was buffered too early would be overtaken.
void heir_storm(const Arguments& forks) {
  std::atomic<bool> done = false;
  std::thread writer([&] {
    while (!done) write_tagged(fd, 0);
  });
  for (long left = forks.number(0); left > 0; --left) {
    WaitingChild heir;
    if (heir.is_child()) {
      counts[1] += 20;
      write_tagged(fd, 1);
      _exit(close(fd));
    }
    const pid_t bystander = fork();
    if (bystander == 0) _exit(close(fd));
    await_child(bystander);
    for (int count = 0; count < 20; ++count) write_tagged(fd, 1);
    await_child(heir.go());
    ++counts[1];
    usleep(2000);
  }
  done = true;
  writer.join();
  say_counts();
}

void cancel_storm(const Arguments& threads) {
  for (long left = threads.number(0); left > 0; --left) {
    const auto run = [](void*) -> void* {
      while (write(fd, "\xff", 1) == 1) {
      }
      return nullptr;
    };
    pthread_t thread{};
    pthread_create(&thread, nullptr, run, nullptr);
    usleep(500);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
    for (int count = 0; count < 10; ++count) write_tagged(fd, 0);
  }
  say_counts();
}

/// Says whether any call that succeeded changed errno.
void check_errno(const Arguments& port) {
  const auto check = [](const char* name, auto call) {
    errno = EDOM;
    const long result = call();
    if (result < 0 || errno != EDOM) say(std::string(name) + " left errno " + std::to_string(errno));
  };
  const sockaddr_in peer{AF_INET, htons(static_cast<std::uint16_t>(port.number(0))), {htonl(INADDR_LOOPBACK)}, {}};
  const int on = 1;
  check("socket", [] { return fd = socket(AF_INET, SOCK_STREAM, 0); });
  check("connect", [&] { return connect(fd, reinterpret_cast<const sockaddr*>(&peer), sizeof peer); });
  check("setsockopt", [&] { return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); });
  for (int count = 0; count < 200; ++count) check("write", [] { return write(fd, "x", 1); });
  check("poll", [] { return poll(nullptr, 0, 1); });
  check("write to stdout", [] { return write(1, "", 0); });
  check("close", [] { return close(dup(fd)) + close(fd); });
}

}  // namespace

void add_storm_steps(Steps& steps) {
  steps["thread-storm"] = thread_storm;
  steps["rival-storm"] = rival_storm;
  steps["shutdown-storm"] = shutdown_storm;
  steps["signal-storm"] = signal_storm;
  steps["jump-storm"] = jump_storm;
  steps["fork-storm"] = fork_storm;
  steps["heir-storm"] = heir_storm;
  steps["cancel-storm"] = cancel_storm;
  steps["check-errno"] = check_errno;
  steps["alarm"] = [](const Arguments& restart) {
    set_alarms([](int) {}, restart.number(0) != 0 ? SA_RESTART : 0, 20'000);
  };
}

}  // namespace host
