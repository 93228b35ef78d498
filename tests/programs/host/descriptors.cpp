// Steps that duplicate, pass and close the descriptor.
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "host.hpp"

namespace host {
namespace {

/// The descriptor that was current before the last duplication.
int other = -1;

void switch_to(long copy) {
  other = fd;
  fd = static_cast<int>(need(copy, "dup"));
}

/// Sends the descriptor to this very process in a message.
int pass_in_message() {
  std::array<int, 2> ends{};
  need(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "socketpair");
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{nullptr, 0, &part, 1, control.data(), control.size(), 0};
  auto* header = reinterpret_cast<cmsghdr*>(control.data());
  header->cmsg_len = CMSG_LEN(sizeof(int));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  need(sendmsg(ends[0], &message, 0), "sendmsg");
  need(recvmsg(ends[1], &message, 0), "recvmsg");
  int copy = -1;
  std::memcpy(&copy, CMSG_DATA(header), sizeof copy);
  for (const int end : ends) close(end);
  return copy;
}

int highest_descriptor() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(limit.rlim_max, 1 << 20);
  need(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
  return static_cast<int>(limit.rlim_cur - 1);
}

}  // namespace

void add_descriptor_steps(Steps& steps) {
  steps["use"] = [](const Arguments& number) { switch_to(number.integer(0)); };
  steps["swap"] = [](auto&) { std::swap(fd, other); };
  steps["dup"] = [](auto&) { switch_to(dup(fd)); };
  steps["dup2"] = [](const Arguments& target) { switch_to(dup2(fd, target.integer(0, 200))); };
  steps["dup3"] = [](auto&) { switch_to(dup3(fd, 201, O_CLOEXEC)); };
  steps["dup-highest"] = [](auto&) { switch_to(dup2(fd, highest_descriptor())); };
  steps["dup-fcntl"] = [](auto&) { switch_to(fcntl(fd, F_DUPFD, 50)); };
  steps["dup-fcntl64"] = [](auto&) { switch_to(fcntl64(fd, F_DUPFD_CLOEXEC, 50)); };
  steps["dup-syscall"] = [](auto&) { switch_to(syscall(SYS_dup, fd)); };
  steps["dup-message"] = [](auto&) { switch_to(pass_in_message()); };
  steps["failed-dup2"] = [](auto&) { tell(dup2(-1, fd)); };
  steps["unshare-descriptors"] = [](auto&) { need(close_range(900, 901, CLOSE_RANGE_UNSHARE), "close_range"); };
  steps["write-through-replaced-stream"] = [](const Arguments& size) {
    static FILE* const stream = [] {
      FILE* file = fopen("/dev/null", "w");
      dup2(fd, fileno(file));
      return file;
    }();
    const std::string bytes = nagle::test::stream_part(sent, static_cast<std::size_t>(size.number(0)));
    sent += fwrite(bytes.data(), 1, bytes.size(), stream);
    fflush(stream);
  };
  steps["ask-queue"] = [](auto&) {
    int queued = 0;
    need(ioctl(fd, TIOCOUTQ, &queued), "ioctl");
  };
  steps["say-unsent"] = [](auto&) {
    int unsent = 0;
    need(raw(SYS_ioctl, fd, SIOCOUTQNSD, reinterpret_cast<long>(&unsent)), "ioctl");
    say(std::to_string(unsent));
  };
  steps["close-other"] = [](auto&) { tell(close(other)); };

  steps["close"] = [](auto&) { tell(close(fd)); };
  steps["shutdown"] = [](auto&) { tell(shutdown(fd, SHUT_WR)); };
  steps["close-range"] = [](auto&) { tell(close_range(static_cast<unsigned>(fd), ~0U, 0)); };
  steps["closefrom"] = [](auto&) { closefrom(3); };
  steps["close-syscall"] = [](auto&) { tell(syscall(SYS_close, fd)); };
  steps["close-dup2"] = [](auto&) { tell(dup2(0, fd)); };
  steps["fclose"] = [](auto&) { tell(fclose(fdopen(fd, "r"))); };
  steps["raw-close"] = [](auto&) { need(raw(SYS_close, fd), "close"); };

  steps["open"] = [](const Arguments& path) { switch_to(open(path.text(0).c_str(), O_WRONLY | O_CREAT, 0600)); };
  steps["fopen"] = [](const Arguments& path) { switch_to(fileno(fopen(path.text(0).c_str(), "w"))); };
  steps["unix"] = [](auto&) {
    std::array<int, 2> ends{};
    need(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends.data()), "socketpair");
    other = ends[1];
    fd = ends[0];
  };
  steps["say-message-size"] = [](auto&) {
    std::array<char, 4096> bytes{};
    say(std::to_string(
        tell(raw(SYS_recvfrom, other, reinterpret_cast<long>(bytes.data()), bytes.size(), MSG_DONTWAIT))));
  };
  steps["say-descriptor"] = [](auto&) { say(std::to_string(fd)); };
  steps["say-descriptors"] = [](auto&) {
    say(std::to_string(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})));
  };
}

}  // namespace host
