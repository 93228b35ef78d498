// The moments from which bytes can reach a socket without passing this process's hooks. Each ends the batch that is
// open, since those bytes could overtake it, and gives back the options that the library has borrowed.
#pragma once

#include <string_view>

#include "connection/connection.hpp"
#include "socket/holders.hpp"

namespace nagle {

/// Another process has the socket too, or every socket that exists.
void share(Connection& connection, int fd, std::string_view reason);
void share_all();
/// The same before a fork, whose child is counted among the holders of the sockets that buffer.
void share_all_with_fork(const holders::ForkGuard& guard);

/// Something in this process writes to it: `fact` is stream_writes or unhooked_writes. The log gets any `reason`.
void allow_unhooked_writes(Connection& connection, int fd, Fact fact, std::string_view reason = {});
/// The process has set up io_uring or asynchronous I/O, which can write to any socket.
void began_async_io();

/// The same for every socket, whatever the cause. The log gets the `reason`.
void let_go_of_all(std::string_view reason);

/// stdio reads descriptor 0, and writes to 1 and 2, without passing a hook.
void note_standard_stream(Socket& socket, int fd);

}  // namespace nagle
