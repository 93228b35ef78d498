// Steps that wait for one byte and read it.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "host.hpp"

// What _FORTIFY_SOURCE calls.
extern "C" {
ssize_t __read_chk(int, void*, size_t, size_t);
ssize_t __recv_chk(int, void*, size_t, size_t, int);
ssize_t __recvfrom_chk(int, void*, size_t, size_t, int, sockaddr*, socklen_t*);
int __poll_chk(pollfd*, nfds_t, int, size_t);
int __ppoll_chk(pollfd*, nfds_t, const timespec*, const sigset_t*, size_t);
}

namespace host {
namespace {

char input;
iovec input_part{&input, 1};

struct Watch {
  Watch() {
    FD_SET(fd, &set);
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    message.msg_hdr.msg_iov = &input_part;
    message.msg_hdr.msg_iovlen = 1;
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { close(epoll); }

  pollfd entry{fd, POLLIN, 0};
  fd_set set{};
  int epoll = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  mmsghdr message{};
  timespec minute{60, 0};
  timeval same_minute{60, 0};
};

long then_read(int ready) { return ready == 1 ? read(fd, &input, 1) : -1; }

}  // namespace

void add_wait_steps(Steps& steps) {
  const std::map<std::string, long (*)(Watch&)> waits{
      {"readv", [](Watch&) -> long { return readv(fd, &input_part, 1); }},
      {"recv", [](Watch&) -> long { return recv(fd, &input, 1, 0); }},
      {"recvfrom", [](Watch&) -> long { return recvfrom(fd, &input, 1, 0, nullptr, nullptr); }},
      {"recvmsg", [](Watch& watch) -> long { return recvmsg(fd, &watch.message.msg_hdr, 0); }},
      {"recvmmsg", [](Watch& watch) -> long { return recvmmsg(fd, &watch.message, 1, 0, nullptr); }},
      {"read-chk", [](Watch&) -> long { return __read_chk(fd, &input, 1, 1); }},
      {"recv-chk", [](Watch&) -> long { return __recv_chk(fd, &input, 1, 1, 0); }},
      {"recvfrom-chk", [](Watch&) -> long { return __recvfrom_chk(fd, &input, 1, 1, 0, nullptr, nullptr); }},
      {"poll", [](Watch& watch) { return then_read(poll(&watch.entry, 1, -1)); }},
      {"ppoll", [](Watch& watch) { return then_read(ppoll(&watch.entry, 1, &watch.minute, nullptr)); }},
      {"poll-chk", [](Watch& watch) { return then_read(__poll_chk(&watch.entry, 1, -1, sizeof(pollfd))); }},
      {"ppoll-chk",
       [](Watch& watch) { return then_read(__ppoll_chk(&watch.entry, 1, nullptr, nullptr, sizeof(pollfd))); }},
      {"select",
       [](Watch& watch) { return then_read(select(fd + 1, &watch.set, nullptr, nullptr, &watch.same_minute)); }},
      {"pselect",
       [](Watch& watch) { return then_read(pselect(fd + 1, &watch.set, nullptr, nullptr, &watch.minute, nullptr)); }},
      {"epoll", [](Watch& watch) { return then_read(epoll_wait(watch.epoll, &watch.event, 1, -1)); }},
      {"epoll-pwait", [](Watch& watch) { return then_read(epoll_pwait(watch.epoll, &watch.event, 1, -1, nullptr)); }},
  };
  for (const auto& entry : waits) {
    steps[entry.first] = [wait = entry.second](auto&) {
      Watch watch;
      if (tell(wait(watch)) == 0) say("EOF");
    };
  }
  steps["read"] = [](auto&) {
    if (tell(read(fd, &input, 1)) == 0) say("EOF");
  };
  steps["read-stdin"] = [](auto&) { need(read(0, &input, 1), "read"); };
  // read-pipe:BYTES:READS
  steps["read-pipe"] = [](const Arguments& numbers) {
    std::array<int, 2> ends{};
    need(pipe(ends.data()), "pipe");
    for (long count = 0; count < numbers.number(0); ++count) need(write(ends[1], "x", 1), "write");
    for (long count = 0; count < numbers.number(1); ++count) need(read(ends[0], &input, 1), "read");
  };
  steps["read-stdio"] = [](auto&) {
    static FILE* const stream = fdopen(dup(fd), "r");
    need(fgetc(stream), "fgetc");
  };
  steps["read-unseen"] = [](auto&) { need(raw(SYS_read, fd, reinterpret_cast<long>(&input), 1), "read"); };
  steps["read-in-thread"] = [](auto&) { std::thread([] { need(read(fd, &input, 1), "read"); }).join(); };
  steps["read-up-to"] = [](const Arguments& total) {
    for (; received < static_cast<std::uint64_t>(total.number(0)); ++received) need(read(fd, &input, 1) - 1, "read");
  };
  steps["glance"] = [](auto&) { recv(fd, &input, 1, MSG_DONTWAIT | MSG_PEEK); };
  steps["glance-elsewhere"] = [](auto&) {
    static const int idle = socket(AF_INET, SOCK_DGRAM, 0);
    static const int idle_nonblocking = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    need(recv(idle, &input, 1, MSG_DONTWAIT) == -1 && read(idle_nonblocking, &input, 1) == -1 ? 0 : -1, "glance");
  };
  steps["poll-writable"] = [](auto&) {
    pollfd entry{fd, POLLOUT, 0};
    need(poll(&entry, 1, -1), "poll");
  };
  steps["poll-briefly"] = [](const Arguments& milliseconds) { poll(nullptr, 0, milliseconds.integer(0)); };
  steps["select-briefly"] = [](const Arguments& milliseconds) {
    timeval limit{0, milliseconds.integer(0) * 1000};
    select(0, nullptr, nullptr, nullptr, &limit);
    if (limit.tv_sec != 0 || limit.tv_usec != 0) say("time is left");
  };
  steps["glance-at-duplicate"] = [](auto&) {
    static const int duplicate = dup(fd);
    fd_set set{};
    FD_SET(duplicate, &set);
    timeval no_wait{};
    select(duplicate + 1, &set, nullptr, nullptr, &no_wait);
  };
  steps["sleep"] = [](const Arguments& microseconds) { usleep(static_cast<useconds_t>(microseconds.number(0))); };
  steps["pause"] = [](auto&) { pause_unseen(); };
  // exchange:ROUNDS:WRITES:READS
  steps["exchange"] = [](const Arguments& arguments) {
    for (long round = 0; round < arguments.number(0); ++round) {
      for (long count = 0; count < arguments.number(1); ++count) write_stream(10);
      for (long count = 0; count < arguments.number(2, 1); ++count) need(read(fd, &input, 1), "read");
    }
  };
}

}  // namespace host
