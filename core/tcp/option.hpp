// Sets and reads one key on one socket. The library, `check` and `attach` share it.
#pragma once

#include <cstdint>
#include <optional>

#include "policy/settings.hpp"

namespace nagle {

struct Outcome {
  int error = 0;  ///< why the kernel refused, or 0
  Value granted;  ///< what is in force afterwards
};

/// `option` must be a socket option, not one with Timing::library.
Outcome apply_option(int fd, const Option& option, const Value& value);

/// The kernel's value in a policy's terms: a buffer is `auto` or half of what getsockopt says, as it was asked for.
/// Unset if the kernel has none, as for an unlimited rate.
Value read_option(int fd, const Option& option);

/// Whether this kernel can give a fixed buffer back to autotuning.
bool can_unlock_buffers();

/// Turns autotuning off again, and leaves the size as it is.
void lock_buffer(int fd, const Option& option);
/// Whether the kernel would give this process a buffer of that size in full.
bool grants_buffer(const Option& option, const Value& size);

/// Whether the kernel may take a value, and grant less.
constexpr bool can_be_clamped(const Option& option) {
  return option.type == Type::buffer || option.type == Type::udp_buffer || option.type == Type::queue;
}
/// Whether a setting was refused or clamped.
bool falls_short(const Option& option, const Value& wanted, const Outcome& outcome);
/// Why, with the remedy; nothing if it was granted.
std::optional<Message> explain_shortfall(const Option& option, const Value& wanted, const Outcome& outcome);

/// The shell command that loads a congestion control's module, now and at every boot.
Message command_to_load(std::string_view congestion);
/// Why a congestion control is missing, and that command.
Message explain_not_loaded(std::string_view congestion);

/// The key that governs a setsockopt call on a TCP socket, if any.
const Option* option_for(int level, int name);

/// What a program's setsockopt call, which the kernel accepts, asks for. Unset if a policy has no word for it.
Value requested_value(const Option& option, int name, const void* data, socklen_t length);

}  // namespace nagle
