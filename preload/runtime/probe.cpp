#include "runtime/probe.hpp"

#include <fcntl.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <atomic>

#include "sys/errno.hpp"
#include "sys/kernel.hpp"
#include "sys/tcp.hpp"

namespace nagle {
namespace {

using kernel::get_option;

constinit std::atomic<bool> low_water_known{false};
constinit std::atomic<std::uint32_t> low_water{0};

std::optional<struct stat64> status_of(int fd) {
  const KeepErrno keep;
  struct stat64 status {};
  if (fstat64(fd, &status) != 0) return std::nullopt;
  return status;
}

/// /dev/null, /dev/zero, /dev/urandom and their kin, up to the last that never waits.
bool is_memory_device(const struct stat64& status) {
  return S_ISCHR(status.st_mode) && major(status.st_rdev) == 1 && minor(status.st_rdev) <= 9;
}

}  // namespace

FileKind kind_of_socket(int domain, int type, int protocol) {
  type &= ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (domain != AF_INET && domain != AF_INET6) return FileKind::other;
  if (type == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP)) return FileKind::udp;
  const bool is_tcp = type == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP);
  return is_tcp ? FileKind::tcp : FileKind::other;
}

FileKind kind_of_socket(int fd) {
  const auto get = [fd](int name) { return get_option(fd, SOL_SOCKET, name).value_or(-1); };
  return kind_of_socket(get(SO_DOMAIN), get(SO_TYPE), get(SO_PROTOCOL));
}

FileKind kind_of(int fd) {
  const auto status = status_of(fd);
  if (!status) return FileKind::closed;
  if (S_ISREG(status->st_mode) || S_ISBLK(status->st_mode) || is_memory_device(*status)) return FileKind::storage;
  if (S_ISFIFO(status->st_mode)) return FileKind::pipe;
  return S_ISSOCK(status->st_mode) ? kind_of_socket(fd) : FileKind::other;
}

std::uint64_t identity_of(int fd) {
  std::uint64_t cookie = 0;
  socklen_t length = sizeof cookie;
  const long result = kernel::call(SYS_getsockopt, fd, SOL_SOCKET, SO_COOKIE, &cookie, &length);
  if (result == 0 || result == -EBADF || result == -ENOTSOCK) return cookie;
  const auto status = status_of(fd);  // before Linux 4.12, and under qemu-user
  return status && S_ISSOCK(status->st_mode) ? status->st_ino : 0;
}

TcpState state_of(int fd) {
  // The state is the first byte of tcp_info.
  const auto start = get_option<std::array<TcpState, 4>>(fd, IPPROTO_TCP, TCP_INFO);
  return start ? start->front() : TcpState::unknown;
}

std::optional<Endpoint> local_endpoint(int fd) {
  sockaddr_in6 address{};
  socklen_t length = sizeof address;
  if (kernel::call(SYS_getsockname, fd, &address, &length) != 0) return std::nullopt;
  return Endpoint::from(reinterpret_cast<const sockaddr*>(&address), length);
}

std::optional<Endpoint> peer_endpoint(int fd) {
  sockaddr_in6 address{};
  socklen_t length = sizeof address;
  if (kernel::call(SYS_getpeername, fd, &address, &length) != 0) {
    // SO_PEERNAME refuses room that is larger than the address.
    length = get_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_INET ? sizeof(sockaddr_in) : sizeof address;
    if (kernel::call(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERNAME, &address, &length) != 0) return std::nullopt;
  }
  return Endpoint::from(reinterpret_cast<const sockaddr*>(&address), length);
}

bool would_block(int fd) { return (kernel::call(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) == 0; }

std::optional<std::chrono::microseconds> send_timeout(int fd) {
  const auto [seconds, fraction] =
      get_option<std::array<long, 2>>(fd, SOL_SOCKET, SO_SNDTIMEO_OLD).value_or(std::array<long, 2>{});
  if (seconds == 0 && fraction == 0) return std::nullopt;
  return std::chrono::seconds{seconds} + std::chrono::microseconds{fraction};
}

void learn_default_low_water() {
  if (low_water_known) return;
  const kernel::File file("/proc/sys/net/ipv4/tcp_notsent_lowat", O_RDONLY);
  std::array<char, 16> text{};
  const long length = file ? kernel::call(SYS_read, file.fd(), text.data(), text.size()) : 0;
  std::uint32_t bytes = UINT32_MAX;
  std::from_chars(text.data(), text.data() + std::max(length, 0L), bytes);
  low_water = bytes == UINT32_MAX ? 0 : bytes;
  low_water_known = true;
}

std::uint32_t default_low_water() { return low_water; }

std::size_t unsent_bytes(int fd) { return static_cast<std::size_t>(kernel::queued(fd, SIOCOUTQNSD)); }
std::size_t unacknowledged_bytes(int fd) { return static_cast<std::size_t>(kernel::queued(fd, SIOCOUTQ)); }
std::size_t unread_bytes(int fd) { return static_cast<std::size_t>(kernel::queued(fd, SIOCINQ)); }

std::size_t free_send_buffer(int fd) {
  const auto memory = get_option<std::array<int, SK_MEMINFO_WMEM_QUEUED + 1>>(fd, SOL_SOCKET, SO_MEMINFO);
  const bool known = memory && (*memory)[SK_MEMINFO_SNDBUF] != 0;
  const int size = known ? (*memory)[SK_MEMINFO_SNDBUF] : get_option(fd, SOL_SOCKET, SO_SNDBUF).value_or(0);
  const std::int64_t used = known ? (*memory)[SK_MEMINFO_WMEM_QUEUED] : std::int64_t{2} * kernel::queued(fd, SIOCOUTQ);
  return static_cast<std::size_t>(std::max<std::int64_t>(size - used, 0));
}

}  // namespace nagle
