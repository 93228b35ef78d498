#include "coalesce/pool.hpp"

#include <bit>

#include "sys/pages.hpp"

namespace nagle::coalesce::pool {
namespace {

struct Place {
  std::atomic<PendingWrites*> pending;
  // These belong to whoever has taken the place. A buffer stays for the next, because mapping one is slow.
  char* buffer;
  std::size_t capacity;
};

constexpr int kWordBits = 64;

constinit std::array<std::atomic<std::uint64_t>, kPlaces / kWordBits> taken{};
constinit std::atomic<std::array<Place, kPlaces>*> places{nullptr};
constinit std::atomic<std::size_t> buffer_bytes{0};

Place& at(int place) { return (*places.load())[static_cast<std::size_t>(place)]; }
std::atomic<std::uint64_t>& word_of(int place) { return taken[static_cast<std::size_t>(place / kWordBits)]; }
std::uint64_t bit_of(int place) { return std::uint64_t{1} << (place % kWordBits); }

bool take(int place) { return (word_of(place).fetch_or(bit_of(place)) & bit_of(place)) == 0; }

void drop_buffer(Place& place) {
  // In this order, the child of a fork made meanwhile finds no pointer to memory that it lacks.
  const std::size_t capacity = std::exchange(place.capacity, 0);
  if (capacity != 0) unmap_pages(std::exchange(place.buffer, nullptr), capacity);
  buffer_bytes -= capacity;
}

}  // namespace

std::optional<int> enter(PendingWrites& pending) {
  if (mapped_once(places) == nullptr) return std::nullopt;
  // The lowest free place, so that few buffers are ever touched.
  for (int first = 0; first < kPlaces; first += kWordBits) {
    for (int bit = 0; (bit = std::countr_one(word_of(first).load())) < kWordBits;) {
      if (!take(first + bit)) continue;
      at(first + bit).pending = &pending;
      return first + bit;
    }
  }
  return std::nullopt;
}

void leave(int place) {
  at(place).pending = nullptr;
  word_of(place).fetch_and(~bit_of(place));
}

char* buffer(int place, std::size_t size) {
  Place& own = at(place);
  if (own.capacity >= size) return own.buffer;
  drop_buffer(own);
  own.buffer = (buffer_bytes += size) <= kMostBufferBytes ? map_pages(size) : nullptr;
  if (own.buffer != nullptr) {
    own.capacity = size;
  } else {
    buffer_bytes -= size;
  }
  return own.buffer;
}

void shrink() {
  for (int place = 0; place < kPlaces && buffer_bytes != 0; ++place) {
    if (!take(place)) continue;
    drop_buffer(at(place));
    leave(place);
  }
}

PendingWrites* Cursor::next() {
  while (place_ < kPlaces) {
    const std::uint64_t rest = word_of(place_).load() >> (place_ % kWordBits);
    if (rest == 0) {
      place_ += kWordBits - place_ % kWordBits;
      continue;
    }
    place_ += std::countr_zero(rest);
    if (PendingWrites* pending = at(place_++).pending) return pending;
  }
  return nullptr;
}

void restart_in_child() {
  for (int place = 0; place < kPlaces; ++place) {
    if ((word_of(place) & bit_of(place)) != 0) leave(place);
  }
}

}  // namespace nagle::coalesce::pool
