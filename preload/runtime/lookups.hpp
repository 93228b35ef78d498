// What the library does with a name's look-up: it applies `family` and `prefer`, and remembers the name.
#pragma once

#include <netdb.h>

#include <csignal>
#include <span>

#include "sys/function_ref.hpp"

namespace nagle::lookups {

/// getaddrinfo. `call` makes the real one with the hints that it is given.
int look_up_with(const char* name, const char* service, const addrinfo* hints, addrinfo** results,
                 FunctionRef<int(const addrinfo*)> call);

/// Whether the policy forbids a look-up of the name in this family.
bool rules_out(const char* name, int family);

// getaddrinfo_a answers from a thread of libc's own, which passes no hook. Each request is dealt with once, when the
// program first learns that it is done; after that its memory may be gone.

/// Makes the real call, with the notification that it is given.
int start_with(int mode, std::span<gaicb* const> requests, sigevent* notification, FunctionRef<int(sigevent*)> call);
/// The program is about to learn how this request stands. Returns that, as gai_error does.
int status_of(gaicb* request);
/// gai_cancel, from which a program may also learn that the request is done.
int cancel(gaicb* request);

}  // namespace nagle::lookups
