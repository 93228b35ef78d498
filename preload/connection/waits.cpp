#include "connection/waits.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "coalesce/flush.hpp"
#include "connection/table.hpp"
#include "runtime/process.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;
using adaptive::AutoDriver;

/// The connections of one wait whose unsent queue is to be short during it. Any beyond the first few keep the long one.
class ShortQueues {
 public:
  /// The program waits for room on `fd`.
  void consider(int fd, bool reads_too) {
    Connection* connection = table::peek(fd).connection();
    if (connection == nullptr || !connection->socket.policy().adaptive || process::sandboxed) return;
    const std::optional<Duration> limit = connection->driver.before_wait_for_room(fd, reads_too);
    if (!limit || count_ == fds_.size()) return;
    fds_[count_++] = {fd, connection};
    limit_ = std::min(limit_, *limit);
  }

  int wait(Duration timeout, WaitCall call) const {
    if (count_ == 0) return call(std::nullopt);
    const std::span chosen = std::span{fds_}.first(count_);
    for (const auto& [fd, connection] : chosen) connection->driver.shorten_queue(fd);
    const bool is_cut = timeout > limit_;
    const int found = call(is_cut ? std::optional{limit_} : std::nullopt);
    for (const auto& [fd, connection] : chosen) {
      if (table::peek(fd).connection() == connection) connection->driver.restore_queue(fd);
    }
    if (found != 0 || timeout == 0s) return found;
    // The short queue must not be why a wait runs out.
    if (!is_cut) return call(0s);
    return call(timeout == kForever ? std::nullopt : std::optional{timeout - limit_});
  }

 private:
  std::array<std::pair<int, Connection*>, 4> fds_{};
  std::size_t count_ = 0;
  Duration limit_ = kForever;
};

/// With writes pending, the call is first made without waiting. If that finds something, they stay pending.
int wait_with(Duration timeout, const ShortQueues& queues, WaitCall call) {
  if (timeout > 0s && coalesce::thread_has_pending()) {
    if (const int found = queues.wait(0s, [&](auto) { return call(0s); }); found != 0) return found;
    coalesce::flush_before_wait();
  }
  return queues.wait(timeout, call);
}

/// FD_ISSET would abort a program whose sets are larger than FD_SETSIZE.
bool is_in(const fd_set* set, int fd) {
  const auto* words = reinterpret_cast<const unsigned long*>(set);
  return is_address(set) && (words[fd / NFDBITS] >> (fd % NFDBITS) & 1) != 0;
}

bool reads(const pollfd& entry, int fd) {
  if ((entry.events & (POLLIN | POLLRDNORM)) == 0) return false;
  return entry.fd == fd || table::peek(entry.fd).connection() == table::peek(fd).connection();
}

}  // namespace

int poll_followed(pollfd* entries, nfds_t count, Duration timeout, WaitCall call) {
  const std::span all(entries, is_address(entries) && count <= INT32_MAX ? count : 0);
  if (const auto [driver, fd, closes] = AutoDriver::unfinished(); driver != nullptr) {
    if (std::ranges::any_of(all, [fd = fd](const pollfd& entry) { return reads(entry, fd); }))
      AutoDriver::finish_turn();
  }
  ShortQueues queues;
  for (std::size_t at = 0; at < all.size() && AutoDriver::any_backlog(); ++at) {
    if ((all[at].events & (POLLOUT | POLLWRNORM)) == 0) continue;
    // ssh has an entry for each direction. Looking only near by keeps this linear, and a miss is on the safe side.
    const auto near = all.first(std::min(all.size(), at + 3)).subspan(at - std::min<std::size_t>(at, 2));
    queues.consider(all[at].fd,
                    std::ranges::any_of(near, [&](const pollfd& other) { return reads(other, all[at].fd); }));
  }
  return wait_with(timeout, queues, call);
}

int select_followed(int count, std::array<fd_set*, 3> sets, Duration timeout, WaitCall call) {
  if (const auto [driver, fd, closes] = AutoDriver::unfinished(); driver != nullptr && fd < count && is_in(sets[0], fd))
    AutoDriver::finish_turn();
  if (count < 0 || count > FD_SETSIZE) {
    if (timeout > 0s) coalesce::flush_before_wait();
    return call(std::nullopt);
  }
  ShortQueues queues;
  for (int fd = 0; fd < count && is_address(sets[1]) && AutoDriver::any_backlog(); ++fd) {
    if (is_in(sets[1], fd)) queues.consider(fd, is_in(sets[0], fd));
  }
  // select empties its sets when it finds nothing, so they are put back for each further call.
  const std::size_t bytes = static_cast<std::size_t>((count + NFDBITS - 1) / NFDBITS) * sizeof(fd_mask);
  std::array<fd_set, 3> saved;
  bool is_first = true;
  return wait_with(timeout, queues, [&](std::optional<Duration> limit) {
    for (std::size_t which = 0; which < sets.size(); ++which) {
      if (!is_address(sets[which])) continue;
      is_first ? std::memcpy(&saved[which], sets[which], bytes) : std::memcpy(sets[which], &saved[which], bytes);
    }
    is_first = false;
    return call(limit);
  });
}

int epoll_followed(Duration timeout, WaitCall call) {
  AutoDriver::finish_turn();
  return wait_with(timeout, {}, call);
}

}  // namespace nagle
