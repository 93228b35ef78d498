// Questions to the kernel about a descriptor.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "policy/address.hpp"
#include "sys/tcp.hpp"

namespace nagle {

enum class FileKind : std::uint8_t {
  closed,
  storage,  ///< reading it never waits for another party
  pipe,
  other,
  udp,
  tcp,
};

/// Asks with fstat first, which is all that a program without sockets ever sees of the library.
FileKind kind_of(int fd);
/// From the arguments of socket().
FileKind kind_of_socket(int domain, int type, int protocol);
/// `other` for whatever is no socket.
FileKind kind_of_socket(int fd);

/// A number that no other socket has; 0 if `fd` is not a socket.
std::uint64_t identity_of(int fd);

TcpState state_of(int fd);

std::optional<Endpoint> local_endpoint(int fd);
/// Unlike getpeername, it answers during the handshake too.
std::optional<Endpoint> peer_endpoint(int fd);

/// Whether O_NONBLOCK is off.
bool would_block(int fd);
/// SO_SNDTIMEO, if it is set.
std::optional<std::chrono::microseconds> send_timeout(int fd);

/// Reads net.ipv4.tcp_notsent_lowat, the first time.
void learn_default_low_water();
/// What a socket has that sets none of its own; 0 for no limit.
std::uint32_t default_low_water();

std::size_t unsent_bytes(int fd);
/// Whether they have been sent or not.
std::size_t unacknowledged_bytes(int fd);
std::size_t unread_bytes(int fd);
/// The part of the send buffer that is free, in the kernel's measure, which counts its own overhead.
std::size_t free_send_buffer(int fd);

}  // namespace nagle
