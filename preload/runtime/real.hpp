// How a hook is exported, and how it reaches the function that it stands in front of.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>

#define NAGLE_HOOK extern "C" [[gnu::visibility("default")]]

/// libc's `name`, or that of the next preloaded library, with its type.
#define REAL(name) (::nagle::Real<#name, &::name>{})

namespace nagle {

template <std::size_t Size>
struct SymbolName {
  constexpr SymbolName(const char (&name)[Size]) { std::copy_n(name, Size, letters.begin()); }
  std::array<char, Size> letters{};
};

/// If this libc has no such function, the result is one that fails with ENOSYS.
[[gnu::cold]] void* resolve(const char* name, const void* hook);

/// Each is looked up when first called, so a hook works before any constructor has run, and starting costs nothing.
/// This is the form for variadic functions, whose arguments nothing can hand on.
template <SymbolName Name, auto Hook, class Function = decltype(Hook)>
struct Real {
  operator Function() const {
    static constinit std::atomic<void*> known{nullptr};
    if (known.load(std::memory_order_relaxed) == nullptr) {
      known = resolve(Name.letters.data(), reinterpret_cast<const void*>(Hook));
    }
    return reinterpret_cast<Function>(known.load(std::memory_order_relaxed));
  }
};

/// The others start out pointing at their own look-up, so that a call is one jump.
template <SymbolName Name, auto Hook, class Result, class... Parameters, bool Nothrow>
struct Real<Name, Hook, Result (*)(Parameters...) noexcept(Nothrow)> {
  [[gnu::always_inline]] Result operator()(Parameters... arguments) const {
    return known.load(std::memory_order_relaxed)(arguments...);
  }

 private:
  using Function = Result (*)(Parameters...);

  [[gnu::cold]] static Result first_call(Parameters... arguments) {
    known = reinterpret_cast<Function>(resolve(Name.letters.data(), reinterpret_cast<const void*>(Hook)));
    return Real{}(arguments...);
  }

  static inline constinit std::atomic<Function> known{first_call};
};

}  // namespace nagle
