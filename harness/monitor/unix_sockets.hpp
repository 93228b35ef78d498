// Unix sockets, seen from outside through sock_diag.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace nagle {

struct UnixServer {
  std::uint64_t inode;  ///< of the server's end of the connection
  std::string address;
};

/// Nothing unless the socket is a Unix one that a listener has accepted, or if the kernel lacks unix_diag.
std::optional<UnixServer> server_of(std::uint64_t inode);

}  // namespace nagle
