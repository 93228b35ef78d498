// Where a connection leaves from: the keys `source` and `interface` on one socket. The library and `check` share it.
#pragma once

#include <optional>

#include "policy/address.hpp"
#include "policy/settings.hpp"

namespace nagle {

/// These return 0 or the error number. The address takes no port, so the kernel can still share one among peers.
int bind_to_device(int fd, const Value& interface);
int bind_to_address(int fd, const Address& source);

/// The name of the device that the socket is bound to, or `none`.
Value bound_device(int fd);
inline constexpr Value kNoDevice = Value::named("none");

/// "KEY=VALUE is refused: ", and what `error` means for that key.
Message explain_binding(Key key, const Value& wanted, int error);

}  // namespace nagle
