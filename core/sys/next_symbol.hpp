#pragma once

namespace nagle {

/// The function that a hook stands in front of. It is what dlsym(RTLD_NEXT) gives, but without dlsym's lock, its
/// allocation and its resetting of dlerror: safe in a signal handler, inside malloc, and before any constructor.
void* find_next_symbol(const char* name);

/// libc's own function, whatever has been preloaded. It is as safe.
void* find_libc_symbol(const char* name);

}  // namespace nagle
