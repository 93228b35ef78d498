#include "socket/holders.hpp"

#include <array>
#include <atomic>

#include "runtime/sparse_array.hpp"
#include "sys/pages.hpp"

namespace nagle::holders {
namespace {

constexpr int kCountBits = 20;

/// What the processes share. Most children end without closing their sockets, so no word is ever freed: a new ticket
/// takes the oldest one's, whose socket then stays shared. Nothing that is read here is used as an address or a size.
struct Ledger {
  std::atomic<std::uint64_t> last_ticket;
  std::array<std::atomic<std::uint64_t>, 8191> words;  ///< a ticket, and below it a count

  std::atomic<std::uint64_t>& word_of(std::uint64_t ticket) { return words[static_cast<std::size_t>(ticket % 8191)]; }
};
static_assert(std::atomic<std::uint64_t>::is_always_lock_free, "a lock would not be shared");

struct Entry {
  std::atomic<std::uint64_t> ticket;
  std::atomic<std::uint32_t> epoch;
};

constinit std::atomic<Ledger*> ledger{nullptr};
constinit SparseArray<Entry> entries;
constinit std::atomic<std::uint32_t> current_epoch{0};  ///< a share from an earlier one is void
constinit std::atomic<std::uint32_t> births{0};
constinit std::atomic<int> births_under_way{0};
constinit std::atomic<bool> has_several_tables{false};

/// False if the ticket has lost its word. A count that would overflow loses it.
bool add(std::uint64_t ticket, int step) {
  std::atomic<std::uint64_t>& word = ledger.load()->word_of(ticket);
  for (std::uint64_t seen = word; seen >> kCountBits == ticket;) {
    const std::uint64_t next = seen + static_cast<std::uint64_t>(step);
    const bool fits = next >> kCountBits == ticket;
    if (word.compare_exchange_weak(seen, fits ? next : 0)) return fits;
  }
  return false;
}

/// For two holders; 0 if there is no memory.
std::uint64_t new_ticket() {
  Ledger* shared = mapped_once(ledger, MAP_SHARED);
  if (shared == nullptr) return 0;
  const std::uint64_t ticket = ++shared->last_ticket;
  shared->word_of(ticket) = ticket << kCountBits | 2;
  return ticket;
}

/// The socket's ticket if its count is 1, or else 0.
std::uint64_t sole_ticket(const Socket& socket) {
  const Entry* entry = entries.find(socket.index());
  const std::uint64_t ticket = entry != nullptr ? entry->ticket.load() : 0;
  if (ticket == 0 || entry->epoch != current_epoch) return 0;
  return ledger.load()->word_of(ticket) == (ticket << kCountBits | 1) ? ticket : 0;
}

}  // namespace

// The epoch is read first. A start that overlaps this one then either finds it under way and voids that epoch, or is
// found here. take_share reads the two counters in the opposite order.
Birth::Birth() : epoch_(current_epoch), is_alone_(births_under_way++ == 0) { ++births; }

// This goes by record, since another thread can move a socket's descriptor past a walk of the table.
void Birth::add_to_counts() const {
  for (std::uint32_t index = 0; index < Socket::indexes().end(); ++index) {
    Entry* entry = entries.find(index);
    const std::uint64_t ticket = entry != nullptr ? entry->ticket.load() : 0;
    if (ticket != 0 && (entry->epoch != epoch_ || !add(ticket, 1))) entry->ticket = 0;
  }
}

void Birth::begin_count(const Socket& socket) const {
  Entry* entry = socket.is_private() ? entries.at(socket.index()) : nullptr;
  if (entry == nullptr || entry->ticket != 0) return;
  entry->epoch = epoch_;
  entry->ticket = new_ticket();
  if (!socket.is_private()) entry->ticket = 0;  // another thread has let it out meanwhile
}

void Birth::end() { --births_under_way; }

void lose_count(const Socket& socket) { static_cast<void>(take_share(socket)); }

void lose_all_counts() { ++current_epoch; }

Share take_share(const Socket& socket) {
  Entry* entry = entries.find(socket.index());
  if (entry == nullptr || entry->ticket == 0) return {};
  // A fork between here and the close would give the socket to a child that is not counted.
  const std::uint32_t births_before = births;
  const bool is_quiet = births_under_way == 0;
  const std::uint64_t ticket = entry->ticket.exchange(0);
  return {is_quiet ? ticket : 0, entry->epoch, births_before};
}

void give_back(Share share) {
  if (share.ticket != 0 && share.epoch == current_epoch && share.births == births && !has_several_tables)
    add(share.ticket, -1);
}

void before_table_is_unshared() { has_several_tables = true; }

bool is_alone(const Socket& socket) { return sole_ticket(socket) != 0; }

bool reclaim(Socket& socket) {
  // Whoever shares every socket changes the counts or the epoch first, and this generation afterwards.
  const std::uint32_t generation = Socket::generation();
  const std::uint64_t ticket = sole_ticket(socket);
  if (ticket == 0) return false;
  socket.mark_private(generation);
  if (entries.find(socket.index())->ticket != ticket) socket.mark_shared();
  return socket.is_private();
}

void restart_in_child() {
  births_under_way = 0;
  has_several_tables = false;
}

}  // namespace nagle::holders
