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
using adaptive::Sampler;
using adaptive::turn;

struct Tracked {
  Socket* socket = nullptr;
  adaptive::CallTracker* tracker = nullptr;
};

Tracked tracked_at(int fd) {
  Connection* connection = process::sandboxed ? nullptr : table::peek(fd).connection();
  return connection != nullptr ? Tracked{&connection->socket, connection->tracker()} : Tracked{};
}

/// The connections of one wait whose unsent queue is to be short during it. Any beyond the first few keep the long one.
class ShortQueues {
 public:
  /// The program waits for room on `fd`.
  void consider(int fd, bool reads_too) {
    const auto [socket, tracker] = tracked_at(fd);
    if (tracker == nullptr) return;
    tracker->queue.restore(*socket, fd);
    tracker->sampler.waits_for_room(reads_too);
    if (!reads_too || tracker->sampler.queue_limit_kib() == 0 || !socket->is_private() ||
        socket->has(Fact::own_low_water)) {
      return;
    }
    const std::optional<Duration> limit = tracker->queue.time_left(coarse_now());
    if (!limit || count_ == fds_.size()) return;
    fds_[count_++] = {fd, tracker};
    limit_ = std::min(limit_, *limit);
  }

  int wait(Duration timeout, WaitCall call) const {
    if (count_ == 0) return call(std::nullopt);
    const std::span chosen = std::span{fds_}.first(count_);
    for (const auto& [fd, tracker] : chosen) tracker->queue.shorten(fd, tracker->sampler.queue_limit_kib());
    const bool is_cut = timeout > limit_;
    const int found = call(is_cut ? std::optional{limit_} : std::nullopt);
    for (const auto& [fd, tracker] : chosen) {
      if (const Tracked now_there = tracked_at(fd); now_there.tracker == tracker)
        tracker->queue.restore(*now_there.socket, fd);
    }
    if (found != 0 || timeout == 0s) return found;
    // The short queue must not be why a wait runs out.
    if (!is_cut) return call(0s);
    return call(timeout == kForever ? std::nullopt : std::optional{timeout - limit_});
  }

 private:
  std::array<std::pair<int, adaptive::CallTracker*>, 4> fds_{};
  std::size_t count_ = 0;
  Duration limit_ = kForever;
};

/// Ends the streams of this thread that have paused. Returns when the next may have.
Time end_paused_streams(Time time) {
  Time earliest = Time::max();
  const adaptive::Turn before = turn;
  for (const int fd : before.streams()) {
    if (const auto [socket, tracker] = tracked_at(fd); tracker == nullptr) {
      turn.remove_stream(fd);
    } else if (const std::optional<Time> next = tracker->joiner.check_pause(*socket, fd, time)) {
      earliest = std::min(earliest, *next);
    }
  }
  return earliest;
}

/// A stream's writer may wait between any two writes. Only a wait that lasts is a pause, so it is cut at that point.
int wait_beside_streams(Duration timeout, std::optional<Duration> limit, WaitCall call) {
  if (turn.stream_count == 0) return call(limit);
  turn.has_waited = true;
  const Time start = now();
  for (Time time = start;; time = now()) {
    const Time cut = end_paused_streams(time);
    if (timeout != kForever && time != start) limit = std::max<Duration>(timeout - (time - start), 0s);
    if (cut == Time::max() || cut - start >= timeout) return call(limit);
    if (const int found = call(cut - time + 1us); found != 0) return found;
  }
}

/// With writes pending, the call is first made without waiting. If that finds something, they stay pending.
int wait_with(Duration timeout, const ShortQueues& queues, WaitCall call) {
  if (timeout > 0s && coalesce::thread_has_pending()) {
    if (const int found = queues.wait(0s, [&](auto) { return call(0s); }); found != 0) return found;
    coalesce::flush_before_wait();
  }
  return queues.wait(timeout, [&](std::optional<Duration> limit) {
    return wait_beside_streams(limit.value_or(timeout), limit, call);
  });
}

/// FD_ISSET would abort a program whose sets are larger than FD_SETSIZE.
bool is_in(const fd_set* set, int fd) {
  const auto* words = reinterpret_cast<const unsigned long*>(set);
  return is_address(set) && (words[fd / NFDBITS] >> (fd % NFDBITS) & 1) != 0;
}

/// Whether a select may wait for input on the socket, through this descriptor or a duplicate.
bool may_read(int count, const fd_set* set, int fd) {
  const Connection* connection = table::peek(fd).connection();
  return (fd < count && is_in(set, fd)) || (is_address(set) && connection != nullptr && connection->descriptors > 1);
}

bool reads(const pollfd& entry, int fd) {
  if ((entry.events & (POLLIN | POLLRDNORM)) == 0) return false;
  return entry.fd == fd || table::peek(entry.fd).connection() == table::peek(fd).connection();
}

}  // namespace

int poll_followed(pollfd* entries, nfds_t count, Duration timeout, WaitCall call) {
  const std::span all(entries, is_address(entries) && count <= INT32_MAX ? count : 0);
  if (const int fd = turn.unfinished; fd != adaptive::Turn::kNone) {
    if (std::ranges::any_of(all, [fd](const pollfd& entry) { return reads(entry, fd); })) finish_turn();
  }
  ShortQueues queues;
  for (std::size_t at = 0; at < all.size() && Sampler::any_backlog(); ++at) {
    if ((all[at].events & (POLLOUT | POLLWRNORM)) == 0) continue;
    // ssh has an entry for each direction. Looking only near by keeps this linear, and a miss is on the safe side.
    const auto near = all.first(std::min(all.size(), at + 3)).subspan(at - std::min<std::size_t>(at, 2));
    queues.consider(all[at].fd,
                    std::ranges::any_of(near, [&](const pollfd& other) { return reads(other, all[at].fd); }));
  }
  return wait_with(timeout, queues, call);
}

int select_followed(int count, std::array<fd_set*, 3> sets, Duration timeout, WaitCall call) {
  if (const int fd = turn.unfinished; fd != adaptive::Turn::kNone && may_read(count, sets[0], fd)) finish_turn();
  if (count < 0 || count > FD_SETSIZE) {
    if (timeout > 0s) coalesce::flush_before_wait();
    for (const adaptive::Turn before = turn; const int fd : before.streams()) {
      if (Connection* connection = table::peek(fd).connection()) connection->let_go(fd, "the program waits");
    }
    return call(std::nullopt);
  }
  ShortQueues queues;
  for (int fd = 0; fd < count && is_address(sets[1]) && Sampler::any_backlog(); ++fd) {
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

void finish_turn() {
  const int fd = std::exchange(turn.unfinished, adaptive::Turn::kNone);
  if (const auto [socket, tracker] = tracked_at(fd); tracker != nullptr) tracker->stalls.finish_turn(*socket, fd);
}

int epoll_followed(Duration timeout, WaitCall call) {
  finish_turn();
  return wait_with(timeout, {}, call);
}

}  // namespace nagle
