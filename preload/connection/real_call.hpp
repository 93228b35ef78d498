#pragma once

#include <sys/types.h>

#include "sys/function_ref.hpp"

namespace nagle {

/// Makes the real call. Hooks that differ only in their spelling share one function that takes this.
using Call = FunctionRef<ssize_t()>;

}  // namespace nagle
