// Brings the process under a policy that `nagle attach` has changed. Whichever thread notices first, in a call or in
// the library's own, does so for every socket.
#pragma once

#include "runtime/rules.hpp"
#include "socket/socket.hpp"

namespace nagle::changes {

void adopt();

[[gnu::always_inline]] inline void catch_up() {
  if (rules::has_news()) [[unlikely]]
    adopt();
}

/// The socket has been set up. If a change came meanwhile, the thread that adopted it may have passed the socket over.
void check_late(const Socket& socket);

void restart_in_child();

}  // namespace nagle::changes
