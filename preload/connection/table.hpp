// From a descriptor's number to what is known of it, in one load and with no lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "connection/connection.hpp"

namespace nagle {

/// One word: a record's address, if there is one, and four flags.
class Slot {
 public:
  /// Nothing is known, as for every descriptor at first.
  constexpr Slot() = default;
  static constexpr Slot storage() { return Slot{kPlain | kStorage}; }
  static constexpr Slot pipe() { return Slot{kPlain | kPipe}; }
  static constexpr Slot udp() { return Slot{kPlain | kUdp}; }
  static constexpr Slot other() { return Slot{kPlain}; }
  static Slot followed(Connection& connection) { return Slot{reinterpret_cast<std::uintptr_t>(&connection)}; }
  [[nodiscard]] constexpr Slot as_plain() const { return Slot{word_ | kPlain}; }

  [[nodiscard]] constexpr bool is_known() const { return word_ != 0; }
  /// Reads and writes pass straight to libc.
  [[nodiscard]] constexpr bool is_plain() const { return (word_ & kPlain) != 0; }
  [[nodiscard]] constexpr bool is_storage() const { return (word_ & kStorage) != 0; }
  [[nodiscard]] constexpr bool is_pipe() const { return (word_ & kPipe) != 0; }
  [[nodiscard]] constexpr bool is_udp() const { return (word_ & kUdp) != 0; }
  [[nodiscard]] Connection* connection() const {
    return reinterpret_cast<Connection*>(word_ & ~(kPlain | kStorage | kPipe | kUdp));
  }

 private:
  static constexpr std::uintptr_t kPlain = 1;
  static constexpr std::uintptr_t kStorage = 2;
  static constexpr std::uintptr_t kPipe = 4;
  static constexpr std::uintptr_t kUdp = 8;

  constexpr explicit Slot(std::uintptr_t word) : word_(word) {}

  std::uintptr_t word_ = 0;
};

namespace table {

inline constexpr unsigned kPageSlots = 1U << 16;
using Page = std::array<std::atomic<Slot>, kPageSlots>;

/// Most processes never go beyond these. The rest are on pages that are mapped when first written.
inline constinit std::array<std::atomic<Slot>, 128> low_slots{};
/// An entry for every value of an int, so a negative descriptor needs no test.
using Directory = std::array<std::atomic<Page*>, 1U << 16>;
inline constinit std::atomic<Directory*> directory{nullptr};

[[gnu::always_inline]] inline Slot peek(int fd) {
  const auto number = static_cast<unsigned>(fd);
  if (number < low_slots.size()) [[likely]] {
    return low_slots[number].load(std::memory_order_acquire);
  }
  const Directory* pages = directory.load(std::memory_order_acquire);
  const Page* page = pages != nullptr ? (*pages)[number / kPageSlots].load(std::memory_order_acquire) : nullptr;
  return page != nullptr ? (*page)[number % kPageSlots].load(std::memory_order_acquire) : Slot{};
}

/// Replaces what was known, and keeps the records' counts. False if there is no memory.
bool put(int fd, Slot slot);
/// The same, but only if the slot is still `expected`: another thread may have learnt more meanwhile.
bool put_if(int fd, Slot expected, Slot slot);

/// No descriptor above this one has ever been known.
int highest();

/// Calls `visit(connection, fd)` for each descriptor of a TCP socket.
template <class Visit>
void for_each_connection(Visit visit) {
  for (int fd = highest(); fd >= 0; --fd) {
    if (Connection* connection = peek(fd).connection()) visit(*connection, fd);
  }
}

}  // namespace table
}  // namespace nagle
