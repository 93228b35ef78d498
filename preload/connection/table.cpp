#include "connection/table.hpp"

#include "sys/pages.hpp"

namespace nagle::table {
namespace {

constinit std::atomic<int> highest_known{0};

std::atomic<Slot>* place_of(int fd) {
  if (fd < 0) return nullptr;
  for (int seen = highest_known; seen < fd && !highest_known.compare_exchange_weak(seen, fd);) {
  }
  const auto number = static_cast<unsigned>(fd);
  if (number < low_slots.size()) return &low_slots[number];
  Directory* pages = mapped_once(directory);
  Page* page = pages != nullptr ? mapped_once((*pages)[number / kPageSlots]) : nullptr;
  return page != nullptr ? &(*page)[number % kPageSlots] : nullptr;
}

bool count_in(Slot slot) {
  Connection* connection = slot.connection();
  if (connection == nullptr) return true;
  if (!connection->socket.retain()) return false;
  ++connection->descriptors;
  return true;
}

void count_out(Slot slot) {
  Connection* connection = slot.connection();
  if (connection == nullptr) return;
  // A child never frees a record of its parent's, and a write to it would copy the page.
  if (connection->descriptors == 1 && Socket::indexes().is_inherited(connection->socket.index())) return;
  --connection->descriptors;
  connection->socket.release();
}

}  // namespace

bool put(int fd, Slot slot) {
  if (!slot.is_known() && !peek(fd).is_known()) return true;
  if (!count_in(slot)) slot = Slot{};
  std::atomic<Slot>* place = place_of(fd);
  count_out(place != nullptr ? place->exchange(slot) : slot);
  return place != nullptr;
}

bool put_if(int fd, Slot expected, Slot slot) {
  std::atomic<Slot>* place = place_of(fd);
  if (expected.connection() == slot.connection())
    return place != nullptr && place->compare_exchange_strong(expected, slot);
  if (!count_in(slot)) return false;
  const bool replaced = place != nullptr && place->compare_exchange_strong(expected, slot);
  count_out(replaced ? expected : slot);
  return replaced;
}

int highest() { return highest_known; }

}  // namespace nagle::table
