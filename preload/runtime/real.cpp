#include "runtime/real.hpp"

#include "sys/errno.hpp"
#include "sys/next_symbol.hpp"

namespace nagle {
namespace {

long missing() { return fail_with(ENOSYS); }

}  // namespace

void* resolve(const char* name, const void* hook) {
  const KeepErrno keep;
  void* function = find_next_symbol(name);
  return function == nullptr || function == hook ? reinterpret_cast<void*>(missing) : function;
}

}  // namespace nagle
