#include "connection/connection.hpp"

#include <new>

#include "runtime/process.hpp"
#include "socket/holders.hpp"
#include "socket/report.hpp"

namespace nagle {
namespace {

/// One that is not constructed yet is all zeros, which restart_all_in_child leaves alone.
constinit SparseArray<Connection> records;
constinit SparseArray<adaptive::CallTracker> trackers;

}  // namespace

Connection* Connection::create() {
  const std::optional<IndexPool::Taken> taken = Socket::indexes().take();
  Connection* connection = taken ? records.at(taken->index) : nullptr;
  if (connection == nullptr) return nullptr;
  if (taken->is_new) new (connection) Connection(taken->index);
  connection->pending.reset();
  connection->tracker_ = nullptr;
  report::reset(connection->socket);
  holders::lose_count(connection->socket);
  connection->socket.reset();
  return connection;
}

void Connection::start_tracker() {
  adaptive::CallTracker* fresh = trackers.at(socket.index());
  if (fresh == nullptr) return;
  fresh->reset();
  tracker_.store(fresh, std::memory_order_release);
}

void Connection::let_go(int fd, std::string_view reason) {
  adaptive::CallTracker* own = tracker();
  if (own == nullptr || process::sandboxed) return;
  own->queue.restore(socket, fd);
  own->joiner.end(socket, fd, reason);
}

void Connection::lift_ceiling(int fd) {
  if (adaptive::CallTracker* own = tracker(); own != nullptr && !process::sandboxed) own->sampler.lift_ceiling(fd);
}

void Connection::stop_tracker(int fd) {
  lift_ceiling(fd);
  let_go(fd, "the program connects it anew");
  socket.set(Fact::auto_alone, false);
  tracker_ = nullptr;
}

void Connection::restart_all_in_child() {
  adaptive::Sampler::restart_all_in_child();
  for (std::uint32_t index = 0; index < Socket::indexes().end(); ++index) {
    Connection* connection = records.find(index);
    if (connection == nullptr) continue;
    connection->socket.restart_in_child();
    if (adaptive::CallTracker* tracker = connection->tracker()) tracker->sampler.restart_in_child();
    if (connection->pending.was_enabled()) connection->pending.restart_in_child();
  }
}

}  // namespace nagle
