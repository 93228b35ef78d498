// Takes the place of UBSan's runtime for tests/ubsan.sh, since the library may link nothing but libc.
//
// A fault goes to stderr and to the file UBSAN_LOG, so that it counts even in a process whose end no test looks at.
#include <unistd.h>

#include <cstdio>

#include "sys/kernel.hpp"

namespace {

/// Every check's data begins with this.
struct Place {
  const char* file;
  unsigned line;
  unsigned column;
};

[[noreturn]] void report(const void* data, const char* fault) {
  const auto* place = static_cast<const Place*>(data);
  char text[300];
  const int length = snprintf(text, sizeof text, "%.200s:%u:%u: undefined behaviour: %s\n",
                              place->file != nullptr ? place->file : "?", place->line, place->column, fault);
  const nagle::kernel::File log(UBSAN_LOG, O_WRONLY | O_APPEND);
  for (const int fd : {log.fd(), STDERR_FILENO}) nagle::kernel::call(SYS_write, fd, +text, length);
  __builtin_trap();
}

}  // namespace

// A check that is missing here is an undefined symbol when the library or the command is linked.
#define HANDLER(fault, suffix)                                                                     \
  [[gnu::visibility("hidden")]] void on_##fault(const void*) asm("__ubsan_handle_" #fault suffix); \
  void on_##fault(const void* data) { report(data, #fault); }

HANDLER(add_overflow, "_abort")
HANDLER(alignment_assumption, "_abort")
HANDLER(builtin_unreachable, "")
HANDLER(divrem_overflow, "_abort")
HANDLER(float_cast_overflow, "_abort")
HANDLER(invalid_builtin, "_abort")
HANDLER(load_invalid_value, "_abort")
HANDLER(missing_return, "")
HANDLER(mul_overflow, "_abort")
HANDLER(negate_overflow, "_abort")
HANDLER(nonnull_arg, "_abort")
HANDLER(nonnull_return_v1, "_abort")
HANDLER(out_of_bounds, "_abort")
HANDLER(pointer_overflow, "_abort")
HANDLER(shift_out_of_bounds, "_abort")
HANDLER(sub_overflow, "_abort")
HANDLER(type_mismatch_v1, "_abort")
HANDLER(vla_bound_not_positive, "_abort")
