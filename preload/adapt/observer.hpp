// Feeds the controller from inside the program's own reads and writes, and carries out what it decides.
#pragma once

#include <cstddef>

#include "socket/connection.hpp"

namespace nagle::adapt {

void wrote(Connection& connection, int fd, std::size_t size);
void received(Connection& connection, int fd, std::size_t size);

}  // namespace nagle::adapt
