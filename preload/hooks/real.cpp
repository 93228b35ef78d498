#include "hooks/real.hpp"

#include "base/errno.hpp"
#include "base/next_symbol.hpp"

namespace nagle {
namespace {

long missing() { return fail_with(ENOSYS); }

}  // namespace

void* resolve(const char* name, const void* hook, std::atomic<void*>& known) {
  const KeepErrno keep;
  void* function = find_next_symbol(name);
  if (function == nullptr || function == hook) function = reinterpret_cast<void*>(missing);
  known.store(function, std::memory_order_relaxed);
  return function;
}

}  // namespace nagle
