// This process's policy. It is read when the first TCP socket appears, and never changes.
#pragma once

#include "drive/share_page.hpp"
#include "policy/match.hpp"
#include "policy/settings.hpp"

namespace nagle::rules {

/// The settings of every connection if no rule asks about the peer, the port or the direction; else null.
const Settings* uniform();

/// Whether any rule says coalesce=buffer.
bool may_buffer();

/// Whether `source` or `interface` could govern a connection of this program.
bool may_bind();
/// Whether one of those may have been lost to a mistake in the policy. No connection may then leave.
bool forbids_connecting();

/// The result lasts as long as the process. The program's name is filled in here.
const Settings& settings_for(Subject subject);

/// The totals that cover a connection with these settings, which must have come from here.
struct Totals {
  TotalId upload = 0;
  TotalId download = 0;

  bool operator==(const Totals&) const = default;
};
Totals totals_of(const Settings& settings);

}  // namespace nagle::rules
