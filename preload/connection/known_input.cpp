#include "connection/known_input.hpp"

#include <algorithm>

#include "runtime/probe.hpp"
#include "sys/clock.hpp"
#include "sys/kernel.hpp"

namespace nagle::known_input {
namespace {

constexpr std::chrono::microseconds kLife{200};

struct Finding {
  int fd = -1;
  std::size_t bytes = 0;
  Time expiry;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Finding finding{};

/// A read waits unless SO_RCVLOWAT bytes are there.
std::size_t readable_bytes(int fd) {
  const std::size_t unread = unread_bytes(fd);
  if (unread == 0) return 0;
  const std::size_t low_water = kernel::get_option<unsigned>(fd, SOL_SOCKET, SO_RCVLOWAT).value_or(1);
  return unread >= low_water ? unread - low_water + 1 : 0;
}

}  // namespace

bool is_there(int fd, bool is_pipe) {
  const Time time = now();
  if (fd != finding.fd || finding.bytes == 0 || time > finding.expiry)
    finding = {fd, is_pipe ? unread_bytes(fd) : readable_bytes(fd), time + kLife};
  return finding.bytes != 0;
}

void was_read(int fd, std::size_t bytes) {
  if (fd == finding.fd) finding.bytes -= std::min(finding.bytes, bytes);
}

}  // namespace nagle::known_input
