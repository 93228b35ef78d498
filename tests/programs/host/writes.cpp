// Steps that send: NAME:SIZE[:TIMES].
#include <aio.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <string_view>
#include <thread>

#include "host.hpp"

extern "C" int __dprintf_chk(int, int, const char*, ...);

namespace host {
namespace {

using Writer = ssize_t (*)(std::string_view);

ssize_t by_write(std::string_view bytes) { return write(fd, bytes.data(), bytes.size()); }

/// The bytes in three parts, of which one is empty.
struct Parts {
  explicit Parts(std::string_view bytes) {
    char* data = const_cast<char*>(bytes.data());
    const std::size_t half = bytes.size() / 2;
    parts = {{{data, half}, {nullptr, 0}, {data + half, bytes.size() - half}}};
    message.msg_hdr.msg_iov = parts.data();
    message.msg_hdr.msg_iovlen = parts.size();
  }

  std::array<iovec, 3> parts{};
  mmsghdr message{};
};

template <class Send>
ssize_t through_descriptor(int source, Send send) {
  const ssize_t result = send(source);
  const int error = errno;
  close(source);
  errno = error;
  return result;
}

ssize_t by_sendfile(std::string_view bytes) {
  return through_descriptor(memfd_create("", 0), [=](int file) {
    need(pwrite(file, bytes.data(), bytes.size(), 0), "pwrite");
    return sendfile(fd, file, nullptr, bytes.size());
  });
}

ssize_t by_splice(std::string_view bytes) {
  std::array<int, 2> ends{};
  need(pipe(ends.data()), "pipe");
  const auto size = static_cast<std::size_t>(write(ends[1], bytes.data(), std::min<std::size_t>(bytes.size(), 4096)));
  close(ends[1]);
  return through_descriptor(ends[0], [=](int source) { return splice(source, nullptr, fd, nullptr, size, 0); });
}

ssize_t by_stdio(std::string_view bytes) {
  FILE* stream = fdopen(dup(fd), "w");
  const std::size_t count = fwrite(bytes.data(), 1, bytes.size(), stream);
  return fclose(stream) == 0 && count == bytes.size() ? static_cast<ssize_t>(count) : -1;
}

ssize_t by_aio(std::string_view bytes) {
  aiocb request{};
  request.aio_fildes = fd;
  request.aio_buf = const_cast<char*>(bytes.data());
  request.aio_nbytes = bytes.size();
  need(aio_write(&request), "aio_write");
  while ((errno = aio_error(&request)) == EINPROGRESS) usleep(100);
  return aio_return(&request);
}

ssize_t by_thread(std::string_view bytes) {
  ssize_t result = 0;
  int error = 0;
  std::thread([&] {
    result = by_write(bytes);
    error = errno;
  }).join();
  errno = error;
  return result;
}

ssize_t by_handler_that(std::string_view bytes, void (*begins_with)()) {
  static void (*first)();
  first = begins_with;
  static std::string_view pending;
  static volatile ssize_t result;
  pending = bytes;
  signal(SIGUSR1, [](int) {
    first();
    result = by_write(pending);
  });
  pthread_kill(pthread_self(), SIGUSR1);
  return result;
}

/// Sends all of it, or says why not.
bool send_with(Writer writer, std::size_t size) {
  const std::string bytes = nagle::test::stream_part(sent, size);
  std::string_view rest = bytes;
  do {
    const ssize_t count = writer(rest);
    if (count < 0 && errno == EAGAIN && (fcntl(fd, F_GETFL) & O_NONBLOCK) != 0) {
      pollfd entry{fd, POLLOUT, 0};
      poll(&entry, 1, -1);
      continue;
    }
    if (tell(count) < 0) return false;
    sent += static_cast<std::size_t>(count);
    rest.remove_prefix(static_cast<std::size_t>(count));
  } while (!rest.empty());
  return true;
}

/// Writes pieces of `size` until a call fails or `end` is reached.
bool write_until_error(std::size_t size, std::uint64_t end) {
  while (sent < end) {
    const ssize_t count =
        by_write(nagle::test::stream_part(sent, std::min<std::size_t>(size, static_cast<std::size_t>(end - sent))));
    if (count < 0) return false;
    sent += static_cast<std::size_t>(count);
  }
  return true;
}

/// An event loop that writes only after epoll has reported an edge, and then until EAGAIN.
void write_on_edges(const Arguments& arguments) {
  const int epoll = epoll_create1(0);
  epoll_event event{EPOLLOUT | EPOLLET, {}};
  need(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
  const std::uint64_t end = sent + static_cast<std::uint64_t>(arguments.number(1));
  do {
    need(epoll_wait(epoll, &event, 1, -1), "epoll_wait");
  } while (!write_until_error(static_cast<std::size_t>(arguments.number(0)), end) && errno == EAGAIN);
}

/// write-until-joined:SIZE[:MILLISECONDS]
void write_until_joined(const Arguments& arguments) {
  int nodelay = 1;
  repeat_for(std::chrono::milliseconds{arguments.number(1, 15'000)}, [&] {
    write_stream(static_cast<std::size_t>(arguments.number(0)));
    socklen_t length = sizeof nodelay;
    raw(SYS_getsockopt, fd, IPPROTO_TCP, TCP_NODELAY, reinterpret_cast<long>(&nodelay),
        reinterpret_cast<long>(&length));
    return nodelay != 0;
  });
  say(nodelay == 0 ? "joined" : "never joined");
}

void write_until_input(const Arguments& size) {
  for (pollfd entry{fd, POLLIN, 0}; need(poll(&entry, 1, 0), "poll") == 0;)
    write_stream(static_cast<std::size_t>(size.number(0)));
}

/// Writes as ssh does: it never blocks, waits for both directions, and reads whatever comes meanwhile.
void write_duplex(const Arguments& size) {
  for (const std::uint64_t end = sent + static_cast<std::uint64_t>(size.number(0)); sent < end;) {
    pollfd entry{fd, POLLIN | POLLOUT, 0};
    need(poll(&entry, 1, -1), "poll");
    std::array<char, 4096> talk;
    if ((entry.revents & POLLIN) != 0)
      received += static_cast<std::uint64_t>(need(read(fd, talk.data(), talk.size()), "read"));
    if ((entry.revents & POLLOUT) == 0) continue;
    const std::string bytes =
        nagle::test::stream_part(sent, static_cast<std::size_t>(std::min<std::uint64_t>(end - sent, 16384)));
    sent += static_cast<std::uint64_t>(std::max<ssize_t>(send(fd, bytes.data(), bytes.size(), MSG_DONTWAIT), 0));
  }
}

}  // namespace

void write_stream(std::size_t size) { send_with(by_write, size); }

void add_write_steps(Steps& steps) {
  using Bytes = std::string_view;
  const std::map<std::string, Writer> writers{
      {"write", by_write},
      {"send", [](Bytes bytes) { return send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL); }},
      {"send-more", [](Bytes bytes) { return send(fd, bytes.data(), bytes.size(), MSG_MORE); }},
      {"send-eor", [](Bytes bytes) { return send(fd, bytes.data(), bytes.size(), MSG_EOR); }},
      {"sendto", [](Bytes bytes) { return sendto(fd, bytes.data(), bytes.size(), 0, nullptr, 0); }},
      {"writev", [](Bytes bytes) { return writev(fd, Parts(bytes).parts.data(), 3); }},
      {"pwritev2", [](Bytes bytes) { return pwritev2(fd, Parts(bytes).parts.data(), 3, -1, 0); }},
      {"sendmsg",
       [](Bytes bytes) {
         const Parts parts(bytes);
         return sendmsg(fd, &parts.message.msg_hdr, 0);
       }},
      {"sendmmsg",
       [](Bytes bytes) {
         Parts parts(bytes);
         return sendmmsg(fd, &parts.message, 1, 0) == 1 ? static_cast<ssize_t>(parts.message.msg_len) : -1;
       }},
      {"syscall", [](Bytes bytes) -> ssize_t { return syscall(SYS_write, fd, bytes.data(), bytes.size()); }},
      {"dprintf",
       [](Bytes bytes) -> ssize_t { return (dprintf)(fd, "%.*s", static_cast<int>(bytes.size()), bytes.data()); }},
      {"dprintf-chk",
       [](Bytes bytes) -> ssize_t {
         return __dprintf_chk(fd, 1, "%.*s", static_cast<int>(bytes.size()), bytes.data());
       }},
      {"printf",
       [](Bytes bytes) -> ssize_t {
         const int count = printf("%.*s", static_cast<int>(bytes.size()), bytes.data());
         return fflush(stdout) == 0 ? count : -1;
       }},
      {"printf-unflushed",
       [](Bytes bytes) -> ssize_t { return printf("%.*s", static_cast<int>(bytes.size()), bytes.data()); }},
      {"stdio-unflushed",
       [](Bytes bytes) { return static_cast<ssize_t>(fwrite(bytes.data(), 1, bytes.size(), fdopen(fd, "w"))); }},
      {"one-shot-handler",
       [](Bytes bytes) {
         // Like most handlers of fatal signals, it is gone by the time that it writes.
         return by_handler_that(bytes, [] { signal(SIGUSR1, SIG_DFL); });
       }},
      {"unmasked-handler",
       [](Bytes bytes) {
         return by_handler_that(bytes, [] {
           sigset_t own;
           sigemptyset(&own);
           sigaddset(&own, SIGUSR1);
           pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
         });
       }},
      {"sendfile", by_sendfile},
      {"splice", by_splice},
      {"stdio", by_stdio},
      {"aio", by_aio},
      {"thread", by_thread},
      {"handler", [](Bytes bytes) { return by_handler_that(bytes, [] {}); }},
  };
  for (const auto& entry : writers) {
    steps[entry.first] = [writer = entry.second](const Arguments& arguments) {
      for (long left = arguments.number(1, 1); left > 0; --left) {
        if (!send_with(writer, static_cast<std::size_t>(arguments.number(0)))) return;
      }
    };
  }
  // write-for:SIZE:MILLISECONDS
  steps["write-for"] = [](const Arguments& arguments) {
    repeat_for(std::chrono::milliseconds{arguments.number(1)},
               [&] { return send_with(by_write, static_cast<std::size_t>(arguments.number(0))); });
  };
  steps["write-until-joined"] = write_until_joined;
  steps["write-until-input"] = write_until_input;
  steps["write-duplex"] = write_duplex;
  steps["write-on-edges"] = write_on_edges;
  steps["write-until-error"] = [](const Arguments& arguments) {
    tell(write_until_error(static_cast<std::size_t>(arguments.number(0)), sent + (1U << 28)) ? 0 : -1);
  };
  steps["urgent"] = [](auto&) { tell(send(fd, nagle::test::stream_part(sent++, 1).data(), 1, MSG_OOB)); };
  steps["write-from"] = [](const Arguments& address) {
    tell(write(fd, reinterpret_cast<void*>(address.number(0)), 8));
  };
  steps["say-sent"] = [](auto&) { say(std::to_string(sent)); };
  steps["skip"] = [](const Arguments& count) { sent += static_cast<std::uint64_t>(count.number(0)); };
}

}  // namespace host
