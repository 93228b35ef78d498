// Runs a command under a seccomp filter that gives the answers of another kernel, or of a container.
//
//   other_kernel no-buffer-lock CMD...   SO_BUF_LOCK is unknown, as on RHEL 9
//   other_kernel idle-clamp CMD...       TCP_WINDOW_CLAMP succeeds and does nothing, as on RHEL 9
//   other_kernel capping-clamp CMD...    it also caps the window at its present size, as on Ubuntu 22.04; this is a
//   model,
//                                        and says on stderr when a connection to a peer is given one
//   other_kernel no-borrowing CMD...     pidfd_getfd fails with EPERM, as in Docker
//   other_kernel watch-borrowing CMD...  pidfd_getfd works, and each use on a descriptor is said on stderr
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
// The kernel's header defers to libc's only if that came first.
#include <linux/tcp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr unsigned kBufferLock = 72;

template <class Result>
Result must(Result result, const char* call) {
  if (result >= 0) return result;
  std::perror(call);
  _exit(125);
}

/// `answer` is given to `call`, or with a `name` only to that socket option.
void add_rule(std::vector<sock_filter>& filter, unsigned answer, unsigned call, unsigned level = 0, unsigned name = 0) {
  const auto load = [](std::size_t offset) {
    return sock_filter BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<unsigned>(offset));
  };
  const auto skip_unless = [](unsigned value, unsigned char count) {
    return sock_filter BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count);
  };
  filter.insert(filter.end(), {load(offsetof(seccomp_data, nr)), skip_unless(call, name != 0 ? 5 : 1)});
  if (name != 0) {
    filter.insert(filter.end(), {load(offsetof(seccomp_data, args[1])), skip_unless(level, 3),
                                 load(offsetof(seccomp_data, args[2])), skip_unless(name, 1)});
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, answer));
}

int process_of(unsigned thread) {
  std::ifstream status("/proc/" + std::to_string(thread) + "/status");
  int process = 0;
  for (std::string word; status >> word && !(word == "Tgid:" && status >> process);) {
  }
  return process;
}

void set_capped_clamp(const seccomp_notif& call) {
  const auto process = static_cast<int>(syscall(SYS_pidfd_open, process_of(call.pid), 0));
  const auto fd = static_cast<int>(syscall(SYS_pidfd_getfd, process, static_cast<int>(call.data.args[0]), 0));
  unsigned clamp = 0;
  const iovec here{&clamp, sizeof clamp};
  const iovec there{reinterpret_cast<void*>(static_cast<std::uintptr_t>(call.data.args[3])), sizeof clamp};
  process_vm_readv(static_cast<pid_t>(call.pid), &here, 1, &there, 1, 0);
  std::array<sockaddr_in6, 2> ends{};
  socklen_t length = sizeof ends[0];
  getsockname(fd, reinterpret_cast<sockaddr*>(ends.data()), &length);
  getpeername(fd, reinterpret_cast<sockaddr*>(&ends[1]), &length);
  if (ends[0].sin6_port != ends[1].sin6_port) std::fputs("other_kernel: a connection was clamped\n", stderr);
  // A socket that is connected to itself is sent the window that it offers.
  tcp_info info{};
  length = sizeof info;
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length);
  clamp = std::min(clamp, info.tcpi_snd_wnd);
  setsockopt(fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, &clamp, sizeof clamp);
  close(fd);
  close(process);
}

void answer_calls(int listener) {
  for (;;) {
    seccomp_notif call{};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    seccomp_notif_resp answer{call.id, 0, 0, 0};
    if (call.data.nr == SYS_pidfd_getfd) {
      if (static_cast<int>(call.data.args[1]) >= 0) std::fputs("other_kernel: a socket was borrowed\n", stderr);
      answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    } else {
      set_capped_clamp(call);
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const std::string kind = argv[1];
  const bool listens = kind == "capping-clamp" || kind == "watch-borrowing";
  std::vector<sock_filter> filter;
  if (kind == "no-buffer-lock") {
    for (const unsigned call : {unsigned{SYS_getsockopt}, unsigned{SYS_setsockopt}})
      add_rule(filter, SECCOMP_RET_ERRNO | ENOPROTOOPT, call, SOL_SOCKET, kBufferLock);
  } else if (kind.ends_with("-clamp")) {
    add_rule(filter, listens ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ERRNO, SYS_setsockopt, IPPROTO_TCP,
             TCP_WINDOW_CLAMP);
  } else {
    add_rule(filter, listens ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ERRNO | EPERM, SYS_pidfd_getfd);
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};

  // A filter belongs to one thread and its children, so this one stays free to answer.
  pid_t child = -1;
  int listener = -1;
  std::thread([&] {
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
    const unsigned long flags = listens ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
    listener = static_cast<int>(must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program), "seccomp"));
    child = must(fork(), "fork");
    if (child == 0) must(execvp(argv[2], argv + 2), argv[2]);
  }).join();
  if (listens) std::thread(answer_calls, listener).detach();
  int status = 0;
  must(waitpid(child, &status, 0), "waitpid");
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}
