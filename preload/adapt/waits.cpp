#include "adapt/waits.hpp"

#include <algorithm>
#include <span>

#include "adapt/observer.hpp"
#include "runtime/pages.hpp"
#include "socket/table.hpp"

namespace nagle::adapt {
namespace {

Connection* adaptive_connection(int fd) {
  Connection* connection = table::peek(fd).connection();
  return connection != nullptr && connection->policy().adaptive ? connection : nullptr;
}

/// FD_ISSET would abort a program whose sets are larger than FD_SETSIZE.
bool is_in(const fd_set* set, int fd) {
  const auto* words = reinterpret_cast<const unsigned long*>(set);
  return is_address(set) && (words[fd / NFDBITS] >> (fd % NFDBITS) & 1) != 0;
}

}  // namespace

[[gnu::noinline]] void note_poll(pollfd* entries, nfds_t count) {
  if (!is_address(entries) || count > INT32_MAX) return;
  const std::span all(entries, count);
  for (const pollfd& entry : all) {
    Connection* connection = (entry.events & (POLLOUT | POLLWRNORM)) != 0 ? adaptive_connection(entry.fd) : nullptr;
    if (connection == nullptr) continue;
    const auto reads = [connection](const pollfd& other) {
      return (other.events & (POLLIN | POLLRDNORM)) != 0 && table::peek(other.fd).connection() == connection;
    };
    // ssh has an entry for each direction. Looking only near by keeps this linear, and a miss is on the safe side.
    const auto at = static_cast<std::size_t>(&entry - entries);
    const auto near = all.first(std::min(all.size(), at + 3)).subspan(at - std::min<std::size_t>(at, 2));
    awaits_room(*connection, entry.fd, std::ranges::any_of(near, reads));
  }
}

[[gnu::noinline]] void note_select(int count, const fd_set* in, const fd_set* out) {
  for (int fd = std::min(count - 1, table::highest()); fd >= 0 && is_address(out); --fd) {
    if (Connection* connection = is_in(out, fd) ? adaptive_connection(fd) : nullptr) {
      awaits_room(*connection, fd, is_in(in, fd));
    }
  }
}

}  // namespace nagle::adapt
