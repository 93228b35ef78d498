// A connection's story, told to NAGLE_LOG and to the `nagle` that started the process. If neither is listening, these
// do nothing.
#pragma once

#include <string_view>

#include "socket/connection.hpp"

namespace nagle::ledger {

void opened(Connection& connection, int fd, Direction direction, const Endpoint& peer, std::string_view host);
void asked(Connection& connection, const Option& option, const Value& value);
/// `evidence` is given for a decision of `auto`.
void applied(Connection& connection, int fd, const Option& option, const Value& value, const Value& granted,
             std::string_view evidence);
void note(Connection& connection, int fd, std::string_view text);

enum class Moment : std::uint8_t { start, end };
void report(Connection& connection, int fd, Moment moment);

}  // namespace nagle::ledger
