#include "tcp/clamp.hpp"

#include <poll.h>

#include <array>

#include "sys/kernel.hpp"
#include "tcp/sample.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;

tcp_info info_of(int fd) { return read_counters(fd).value_or(Sample{}).info; }

int set_clamp(int fd, std::uint32_t bytes) { return kernel::set_option(fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, bytes); }

/// Connects the socket to itself and fills its buffer, until the window that it offers is well below what it could
/// offer.
bool narrow_own_window(int fd) {
  constexpr int kSegment = 1000;
  kernel::set_option(fd, SOL_SOCKET, SO_RCVBUF, 32 * 1024);
  kernel::set_option(fd, IPPROTO_TCP, TCP_MAXSEG, kSegment);
  kernel::set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  sockaddr_in own{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t length = sizeof own;
  if (kernel::call(SYS_bind, fd, &own, length) != 0 || kernel::call(SYS_getsockname, fd, &own, &length) != 0)
    return false;
  kernel::call(SYS_connect, fd, &own, length);
  const std::array<char, 2 * kSegment> zeros{};
  for (const Time limit = now() + 100ms; now() < limit;) {
    const tcp_info info = info_of(fd);
    const TcpState state{info.tcpi_state};
    if (state == TcpState::closed || state == TcpState::unknown) return false;
    if (state == TcpState::established && info.tcpi_snd_wnd < info.tcpi_rcv_ssthresh / 4 * 3)
      return info.tcpi_snd_wnd != 0;
    if (state == TcpState::established && info.tcpi_notsent_bytes == 0) {
      kernel::call(SYS_sendto, fd, zeros.data(), zeros.size(), MSG_NOSIGNAL, nullptr, 0);
    } else {
      KernelSpan moment{100us};
      kernel::call(SYS_ppoll, nullptr, 0, &moment, nullptr, 0);
    }
  }
  return false;
}

/// rcv_ssthresh is the most that the kernel will offer. A clamp at that size must leave it, and a lower one lower it.
WindowClamp judge(int fd) {
  if (!narrow_own_window(fd)) return WindowClamp::unknown;
  const std::uint32_t most = info_of(fd).tcpi_rcv_ssthresh;
  if (set_clamp(fd, most) != 0) return WindowClamp::unknown;
  if (info_of(fd).tcpi_rcv_ssthresh < most) return WindowClamp::hangs;
  set_clamp(fd, most / 4);
  return info_of(fd).tcpi_rcv_ssthresh <= most / 4 ? WindowClamp::works : WindowClamp::ignored;
}

/// tcpi_rcv_wnd is newer than some headers, and kernels before 6.2 do not give it.
bool is_known_to_be_shut(int fd) {
  constexpr std::size_t kWindowOffset = 232;
  std::array<std::uint32_t, kWindowOffset / 4 + 1> info{};
  info.back() = 1;
  socklen_t length = sizeof info;
  kernel::call(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, info.data(), &length);
  return info.back() == 0;
}

}  // namespace

WindowClamp try_window_clamp() {
  const auto fd = static_cast<int>(kernel::call(SYS_socket, AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd < 0) return WindowClamp::unknown;
  const WindowClamp found = judge(fd);
  kernel::call(SYS_close, fd);
  return found;
}

std::string_view explain_clamp(WindowClamp clamp) {
  if (clamp == WindowClamp::ignored) return "this kernel ignores TCP_WINDOW_CLAMP on an open connection";
  if (clamp == WindowClamp::hangs) return "on this kernel TCP_WINDOW_CLAMP can hang a connection for good";
  return "TCP_WINDOW_CLAMP hangs connections on some kernels, and could not be tried on this one over loopback";
}

// The trial is indirect evidence, so the one dangerous moment is avoided too. A shut window lets nothing through.
int clamp_window(int fd, int bytes) {
  return is_known_to_be_shut(fd) ? 0 : set_clamp(fd, static_cast<std::uint32_t>(bytes));
}

// The clamp cannot be removed, but one as large as the buffer has no effect.
int lift_window_clamp(int fd) {
  return set_clamp(fd, kernel::get_option<std::uint32_t>(fd, SOL_SOCKET, SO_RCVBUF).value_or(1 << 30));
}

}  // namespace nagle
