#include "runtime/names.hpp"

#include "runtime/process.hpp"
#include "sys/pages.hpp"

namespace nagle::names {
namespace {

/// Once it is full, the address that was learnt first makes way.
struct Ring {
  static constexpr std::size_t kSize = 1024;

  std::size_t added;
  std::array<Address, kSize> addresses;
  std::array<Name, kSize> names;

  Name* find(const Address& address) {
    const std::span<const Address> known = std::span{addresses}.first(std::min(added, kSize));
    const auto found = std::ranges::find(known, address);
    return found == known.end() ? nullptr : &names[static_cast<std::size_t>(found - known.begin())];
  }
};

constinit std::atomic<Ring*> ring{nullptr};

}  // namespace

void remember(std::string_view name, const Address& address) {
  // A program often resolves a name, and then the address as text, which must not replace it.
  if (process::sandboxed || name.empty() || Address::parse(first(name, name.find('%')))) return;
  const LockGuard guard(process::lock);
  Ring* known = mapped_once(ring);
  if (known == nullptr) return;
  Name* place = known->find(address);
  if (place == nullptr) {
    const std::size_t index = known->added++ % Ring::kSize;
    known->addresses[index] = address;
    place = &known->names[index];
  }
  *place = Name::of(name.ends_with('.') ? first(name, name.size() - 1) : name);
}

Name recall(const Address& address) {
  Ring* known = ring;
  if (known == nullptr) return {};
  const LockGuard guard(process::lock);
  const Name* name = known->find(address);
  return name != nullptr ? *name : Name{};
}

}  // namespace nagle::names
