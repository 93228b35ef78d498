// A socket as its owner, the library or the supervisor, lends it to the driver.
#pragma once

#include <string_view>

#include "sys/function_ref.hpp"
#include "sys/kernel.hpp"
#include "tcp/option.hpp"

namespace nagle {

// No function is pure, since a call to one would need the C++ runtime.
class DrivenSocket {
 public:
  /// The supervisor borrows the socket at the first call, so the driver asks only when it has something to change.
  /// -1 if the connection has gone.
  virtual int fd() { return -1; }
  /// An owner may answer these two from what it knows, without the descriptor.
  virtual Value read(const Option& option) { return read_option(fd(), option); }
  virtual Outcome set(const Option& option, const Value& value) { return apply_option(fd(), option, value); }

  virtual bool is_ipv6() { return kernel::get_option(fd(), SOL_SOCKET, SO_DOMAIN) == AF_INET6; }

  /// Whether the owner has seen the program choose a congestion control.
  [[nodiscard]] virtual bool has_own_congestion() const { return false; }
  /// Whether another process may be driving it too.
  [[nodiscard]] virtual bool is_shared() const { return false; }

  /// Whether this owner is sure to be there to raise a pacing ceiling, and the program has set no rate of its own.
  [[nodiscard]] virtual bool may_be_paced() const { return !is_shared(); }

  /// The kernel has taken a value. `evidence` is given for a decision of `auto`.
  virtual void changed(const Option& /*option*/, const Value& /*wanted*/, const Value& /*granted*/,
                       std::string_view /*evidence*/) {}
  /// The kernel does not let a steered key hold. This is said at every step.
  virtual void refused(Key /*key*/) {}
  /// A key falls short. The owner says that once.
  virtual void warn(Key /*key*/, FunctionRef<Message()> /*text*/) {}

 protected:
  ~DrivenSocket() = default;
};

}  // namespace nagle
