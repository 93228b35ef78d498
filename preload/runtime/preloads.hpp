// The loader prints an error for a preload that it cannot open, as after chroot or a change of user. So a new program's
// LD_PRELOAD names this library only if the file is still in reach.
#pragma once

#include "sys/function_ref.hpp"

namespace nagle::preloads {

/// Calls `start` with `environment`, or with a mended copy. That is on the stack, since a mapping that the child of a
/// vfork makes would stay in its parent.
int with_loadable(char* const* environment, FunctionRef<int(char* const*)> start);

/// Mends this process's own environment, for the calls that take no other.
void make_own_loadable();

}  // namespace nagle::preloads
