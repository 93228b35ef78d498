// The library's side of the driver in core/drive: it keeps the socket's Facts true, and tells the log.
#pragma once

#include "drive/driver.hpp"
#include "socket/socket.hpp"

namespace nagle {

class OwnSocket : public DrivenSocket {
 public:
  OwnSocket(Socket& socket, int fd) : socket_(socket), fd_(fd) {}

  int fd() override { return fd_; }
  Value read(const Option& option) override;
  Outcome set(const Option& option, const Value& value) override;
  [[nodiscard]] bool has_own_congestion() const override { return socket_.has(Fact::own_congestion); }
  [[nodiscard]] bool is_shared() const override { return !socket_.is_private() || socket_.has(Fact::changed_live); }
  [[nodiscard]] bool may_be_paced() const override { return socket_.may_be_paced(); }
  void changed(const Option& option, const Value& wanted, const Value& granted, std::string_view evidence) override;
  /// Only steering calls it, which holds the socket's lock.
  void refused(Key key) override;
  void warn(Key key, FunctionRef<Message()> text) override;

 private:
  Socket& socket_;
  int fd_;
};

/// Sets one key as the socket's policy says.
void enforce(Socket& socket, int fd, const Option& option);

/// Asks the kernel for the Facts of a socket whose past the library has not seen.
void read_facts(Socket& socket, int fd);

/// The kernel has taken the program's setsockopt call.
void note_option(Socket& socket, const Option& option, const Value& asked);

}  // namespace nagle
