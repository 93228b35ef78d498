// This process's policy. Its files and variables are read when the first TCP or UDP socket appears. After that, only
// what `nagle attach` lays over them can change.
#pragma once

#include "drive/job_page.hpp"
#include "policy/match.hpp"
#include "policy/settings.hpp"

namespace nagle::rules {

/// The settings of every connection if no rule asks about the peer, the port or the direction; else null.
const Settings* uniform();

/// Whether any rule says coalesce=buffer.
bool may_buffer();
/// Whether any rule writes this key. A profile's keys do not count.
bool writes(Key key);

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

/// The supervisor's page; null without one, and before the policy has been read.
const JobPage* page();

inline constinit std::atomic<std::uint32_t> version_taken{0};
inline constinit std::atomic<const std::atomic<std::uint32_t>*> version_published{&version_taken};

/// Whether take_news() has work to do.
[[gnu::always_inline]] inline bool has_news() {
  return version_published.load(std::memory_order_acquire)->load(std::memory_order_relaxed) !=
         version_taken.load(std::memory_order_relaxed);
}
/// Reads the supervisor's changes, which govern all later answers. Call it on the spare stack, in one thread at a time.
void take_news();
/// Makes has_news() true again, for the sake of a socket that has missed them.
void repeat_news();
/// Whether any change has been taken.
bool has_changed();

/// Whether these settings, which must have come from here, are from before the last change.
bool is_outdated(const Settings& settings);
/// What they have become. An open connection keeps some keys: see stays_on_open_connection.
const Settings& updated(const Settings& settings, bool is_open);

}  // namespace nagle::rules
