// What the library does with the answer to a name's look-up: it remembers the name, and applies `prefer`.
#pragma once

#include <netdb.h>

#include <csignal>
#include <span>

#include "sys/function_ref.hpp"

namespace nagle::lookups {

/// getaddrinfo has succeeded. `results` may get another head.
void answered(const char* name, const addrinfo* hints, addrinfo*& results);

// getaddrinfo_a answers from a thread of libc's own, which passes no hook. Each request is dealt with once, when the
// program first learns that it is done; after that its memory may be gone.

/// Makes the real call, with the notification that it is given.
int start_with(int mode, std::span<gaicb* const> requests, sigevent* notification, FunctionRef<int(sigevent*)> call);
/// The program is about to learn how this request stands. Returns that, as gai_error does.
int status_of(gaicb* request);
/// gai_cancel, from which a program may also learn that the request is done.
int cancel(gaicb* request);

}  // namespace nagle::lookups
