// How a hook is exported, and how it reaches the function that it stands in front of.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>

#define NAGLE_HOOK extern "C" [[gnu::visibility("default")]]

/// libc's `name`, or that of the next preloaded library, with its type.
#define REAL(name) (::nagle::real_function<#name, decltype(&::name)>(&::name))

namespace nagle {

template <std::size_t Size>
struct SymbolName {
  constexpr SymbolName(const char (&name)[Size]) { std::copy_n(name, Size, letters.begin()); }
  std::array<char, Size> letters{};
};

/// If this libc has no such function, the result is one that fails with ENOSYS.
[[gnu::cold]] void* resolve(const char* name, const void* hook, std::atomic<void*>& known);

/// Each is looked up when first needed, so a hook works before any constructor has run, and starting costs nothing.
template <SymbolName Name, class Function>
[[gnu::always_inline]] inline Function real_function(Function hook) {
  static constinit std::atomic<void*> known{nullptr};
  void* function = known.load(std::memory_order_relaxed);
  if (function == nullptr) [[unlikely]] {
    function = resolve(Name.letters.data(), reinterpret_cast<const void*>(hook), known);
  }
  return reinterpret_cast<Function>(function);
}

}  // namespace nagle
