#include "socket/holders.hpp"

#include <array>
#include <atomic>

#include "runtime/sparse_array.hpp"
#include "sys/pages.hpp"

namespace nagle::holders {
namespace {

constexpr int kCountBits = 20;

/// What the processes share. Most children end without closing their sockets, so no word is ever freed: a new slot
/// takes the oldest one's, whose socket then stays shared. Nothing that is read here is used as an address or a size.
struct HolderCounts {
  static constexpr std::size_t kWords = 8191;  ///< with `last_slot`, 64 KiB

  std::atomic<std::uint64_t> last_slot;
  std::array<std::atomic<std::uint64_t>, kWords> words;  ///< a slot, and below it a count

  std::atomic<std::uint64_t>& word_of(std::uint64_t slot) { return words[static_cast<std::size_t>(slot % kWords)]; }
};
static_assert(std::atomic<std::uint64_t>::is_always_lock_free, "a lock would not be shared");

struct Entry {
  std::atomic<std::uint64_t> slot;
  std::atomic<std::uint32_t> epoch;
};

constinit std::atomic<HolderCounts*> counts{nullptr};
constinit SparseArray<Entry> entries;
constinit std::atomic<std::uint32_t> current_epoch{0};  ///< a share from an earlier one is void
constinit std::atomic<std::uint32_t> starts{0};
constinit std::atomic<int> starts_under_way{0};
constinit std::atomic<bool> has_several_tables{false};

/// False if the slot has lost its word. A count that would overflow loses it.
bool add(std::uint64_t slot, int step) {
  std::atomic<std::uint64_t>& word = counts.load()->word_of(slot);
  for (std::uint64_t seen = word; seen >> kCountBits == slot;) {
    const std::uint64_t next = seen + static_cast<std::uint64_t>(step);
    const bool fits = next >> kCountBits == slot;
    if (word.compare_exchange_weak(seen, fits ? next : 0)) return fits;
  }
  return false;
}

/// For two holders; 0 if there is no memory.
std::uint64_t new_slot() {
  HolderCounts* shared = mapped_once(counts, MAP_SHARED);
  if (shared == nullptr) return 0;
  const std::uint64_t slot = ++shared->last_slot;
  shared->word_of(slot) = slot << kCountBits | 2;
  return slot;
}

/// The socket's slot if its count is 1, or else 0.
std::uint64_t sole_slot(const Socket& socket) {
  const Entry* entry = entries.find(socket.index());
  const std::uint64_t slot = entry != nullptr ? entry->slot.load() : 0;
  if (slot == 0 || entry->epoch != current_epoch) return 0;
  return counts.load()->word_of(slot) == (slot << kCountBits | 1) ? slot : 0;
}

}  // namespace

// The epoch is read first. A start that overlaps this one then either finds it under way and voids that epoch, or is
// found here. take_share reads the two counters in the opposite order.
ForkGuard::ForkGuard() : epoch_(current_epoch), is_alone_(starts_under_way++ == 0) { ++starts; }

// This goes by record, since another thread can move a socket's descriptor past a walk of the table.
void ForkGuard::add_to_counts() const {
  for (std::uint32_t index = 0; index < Socket::indexes().end(); ++index) {
    Entry* entry = entries.find(index);
    const std::uint64_t slot = entry != nullptr ? entry->slot.load() : 0;
    if (slot != 0 && (entry->epoch != epoch_ || !add(slot, 1))) entry->slot = 0;
  }
}

void ForkGuard::begin_count(const Socket& socket) const {
  Entry* entry = socket.is_private() ? entries.at(socket.index()) : nullptr;
  if (entry == nullptr || entry->slot != 0) return;
  entry->epoch = epoch_;
  entry->slot = new_slot();
  if (!socket.is_private()) entry->slot = 0;  // another thread has let it out meanwhile
}

void ForkGuard::end() { --starts_under_way; }

void lose_count(const Socket& socket) { static_cast<void>(take_share(socket)); }

void lose_all_counts() { ++current_epoch; }

Share take_share(const Socket& socket) {
  Entry* entry = entries.find(socket.index());
  if (entry == nullptr || entry->slot == 0) return {};
  // A fork between here and the close would give the socket to a child that is not counted.
  const std::uint32_t starts_before = starts;
  const bool is_quiet = starts_under_way == 0;
  const std::uint64_t slot = entry->slot.exchange(0);
  return {is_quiet ? slot : 0, entry->epoch, starts_before};
}

void give_back(Share share) {
  if (share.slot != 0 && share.epoch == current_epoch && share.starts == starts && !has_several_tables)
    add(share.slot, -1);
}

void before_table_is_unshared() { has_several_tables = true; }

bool is_alone(const Socket& socket) { return sole_slot(socket) != 0; }

bool reclaim(Socket& socket) {
  // Whoever shares every socket changes the counts or the epoch first, and this generation afterwards.
  const std::uint32_t generation = Socket::generation();
  const std::uint64_t slot = sole_slot(socket);
  if (slot == 0) return false;
  socket.mark_private(generation);
  if (entries.find(socket.index())->slot != slot) socket.mark_shared();
  return socket.is_private();
}

void restart_in_child() {
  starts_under_way = 0;
  has_several_tables = false;
}

}  // namespace nagle::holders
