#include "connection/connection.hpp"

#include <new>

#include "socket/holders.hpp"
#include "socket/report.hpp"

namespace nagle {
namespace {

/// One that is not constructed yet is all zeros, which restart_all_in_child leaves alone.
constinit SparseArray<Connection> records;

}  // namespace

Connection* Connection::create() {
  const std::optional<IndexPool::Taken> taken = Socket::indexes().take();
  Connection* connection = taken ? records.at(taken->index) : nullptr;
  if (connection == nullptr) return nullptr;
  if (taken->is_new) new (connection) Connection(taken->index);
  connection->pending.reset();
  connection->driver.reset();
  report::reset(connection->socket);
  holders::lose_count(connection->socket);
  connection->socket.reset();
  return connection;
}

void Connection::restart_all_in_child() {
  for (std::uint32_t index = 0; index < Socket::indexes().end(); ++index) {
    Connection* connection = records.find(index);
    if (connection == nullptr) continue;
    connection->socket.restart_in_child();
    connection->driver.restart_in_child();
    if (connection->pending.was_enabled()) connection->pending.restart_in_child();
  }
}

}  // namespace nagle
