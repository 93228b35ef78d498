// Tells NAGLE_LOG, and the `nagle` that started the process, what happens to a socket. If neither is listening, these
// functions do nothing.
#pragma once

#include <string_view>

#include "policy/address.hpp"
#include "policy/match.hpp"
#include "socket/socket.hpp"
#include "tcp/report.hpp"

namespace nagle::report {

bool enabled();

void reset(Socket& socket);
void opened(Socket& socket, int fd, Direction direction, const Endpoint& peer, std::string_view host);
void policy_changed(Socket& socket, int fd, const Settings& before);
void asked(Socket& socket, const Option& option, const Value& value);
/// `evidence` is given for a decision of `auto`.
void applied(Socket& socket, int fd, const Option& option, const Value& value, const Value& granted,
             std::string_view evidence);
/// A steered key does not hold. The caller has the socket's lock.
void refused(const Socket& socket, Key key);
/// `auto` has kept one more exchange from stalling. The caller must not have the socket's lock.
void count(Socket& socket, std::uint32_t Report::*cures);
/// A line in the log, made of the parts.
void note(Socket& socket, int fd, std::string_view text, std::string_view more = {});

enum class Moment : std::uint8_t { start, end };
/// Appends the socket's Report to the file that `nagle` reads.
void publish(Socket& socket, int fd, Moment moment);

}  // namespace nagle::report
