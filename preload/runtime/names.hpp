// The names that this process resolved lately, for `host=` conditions: connect() is given only an address.
#pragma once

#include <span>
#include <string_view>

#include "policy/address.hpp"

namespace nagle::names {

using Name = Text<255>;

void remember(std::string_view name, const Address& address);

/// The name that last resolved to `address`; empty if none did.
Name recall(const Address& address);

}  // namespace nagle::names
