// Feeds the controller from inside the program's own reads and writes, and carries out what it decides.
#pragma once

#include <cstddef>

#include "socket/connection.hpp"

namespace nagle::adapt {

/// One blocking write can last minutes, with no call in which to look at the path. It is made in pieces of this size.
inline constexpr std::size_t kPiece = 64 * 1024;
/// Whether a write of `size` should be: only while loss could still be found, and the pieces cannot be told apart.
bool wants_pieces(Connection& connection, int fd, std::size_t size);

/// The program is about to wait until it can write.
void awaits_room(Connection& connection, int fd, bool reads_too);
void wrote(Connection& connection, int fd, std::size_t size);
void received(Connection& connection, int fd, std::size_t size);

}  // namespace nagle::adapt
