#include "socket/connection.hpp"

#include <new>

#include "policy/profiles.hpp"
#include "runtime/log.hpp"
#include "runtime/pages.hpp"
#include "runtime/process.hpp"

namespace nagle {

const Settings& Connection::policy() const {
  const Settings* chosen = settings.load(std::memory_order_acquire);
  return chosen != nullptr ? *chosen : kOff.settings;
}

Value Connection::wanted(Key key) const {
  const Settings& chosen = policy();
  if (!chosen.adaptive || chosen[key].state != Value::State::unset) return chosen[key];
  return key == Key::notsent_lowat && own_low_water ? Value{} : stance.get().value_of(key);
}

Coalesce Connection::coalescing() const {
  const Settings& chosen = policy();
  if (!chosen.adaptive || chosen[Key::coalesce].state != Value::State::unset) return chosen.coalesce();
  return stance.get().cork ? Coalesce::cork : Coalesce::off;
}

bool Connection::follows_traffic() const {
  const Settings& chosen = policy();
  return chosen.adaptive || chosen.coalesce() != Coalesce::off || chosen.is_on(Key::quickack);
}

bool Connection::sees_every_write() const { return era == records::era && !records::has_side_door; }

namespace records {
namespace {

struct Block {
  static constexpr std::size_t kRecords = 255;

  Block* previous;
  std::size_t used;
  std::array<Connection, kRecords> records;
  Report* ledgers;
};

constinit Block* newest = nullptr;
constinit Connection* first_free = nullptr;

Connection* take_unused(bool with_ledger) {
  if (newest == nullptr || newest->used == Block::kRecords) {
    auto* block = map_pages<Block>();
    if (block == nullptr) return nullptr;
    block->previous = newest;
    block->ledgers = with_ledger ? map_pages<Report>(Block::kRecords) : nullptr;
    newest = block;
  }
  auto* connection = new (&newest->records[newest->used]) Connection;
  if (newest->ledgers != nullptr) connection->ledger = &newest->ledgers[newest->used];
  ++newest->used;
  return connection;
}

Connection* take() {
  const bool with_ledger = log::enabled() || !process::start().report.empty();
  const Section section(process::lock);
  return first_free != nullptr ? std::exchange(first_free, first_free->next_free) : take_unused(with_ledger);
}

}  // namespace

Connection* create() {
  any = true;
  Connection* connection = take();
  if (connection == nullptr) return nullptr;
  // Field by field, because a thread that is still in a call on the record's last socket may be using it.
  connection->identity = 0;
  connection->settings = nullptr;
  connection->role = Role::unconnected;
  connection->stance = adapt::Stance{};
  connection->own_cork = false;
  connection->has_stream = false;
  connection->own_low_water = false;
  connection->usual_signals = 0;
  connection->era = era.load();
  connection->hold.error = 0;
  connection->habit.reset();
  if (connection->ledger != nullptr) {
    const Section section(connection->lock);
    new (connection->ledger) Report;
  }
  connection->references = 1;
  return connection;
}

bool retain(Connection& connection) {
  std::uint32_t count = connection.references;
  while (count != 0 && !connection.references.compare_exchange_weak(count, count + 1)) {
  }
  return count != 0;
}

void release(Connection& connection) {
  // Freeing makes system calls. A sandboxed process makes no new records, so it loses nothing by keeping this one.
  if (connection.references.fetch_sub(1, std::memory_order_acq_rel) != 1 || process::sandboxed) return;
  const Section section(process::lock);
  connection.next_free = first_free;
  first_free = &connection;
}

void restart_in_child() {
  for (Block* block = newest; block != nullptr; block = block->previous) {
    // Only what needs it is written, since a write copies the page.
    for (Connection& connection : std::span{block->records}.first(block->used)) {
      connection.lock.reset();
      Hold& hold = connection.hold;
      if (connection.traffic.sampling) connection.traffic.sampling = false;
      if (hold.error != 0) hold.error = 0;
      if (hold.appending) hold.appending = false;
      if (!hold.active()) continue;
      hold.append_fd = Hold::kNone;
      hold.place = Hold::kNone;
      hold.corked = false;
      hold.borrower = nullptr;
      hold.is_drained = true;
      release(connection);
    }
  }
}

}  // namespace records
}  // namespace nagle
