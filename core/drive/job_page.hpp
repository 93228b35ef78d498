// All that a supervisor tells the library: the shares of each total, and what `nagle attach` has laid over the policy.
//
// The page is System V shared memory that is marked for removal from the start. So it needs no descriptor and no path,
// which a process may lose, and nothing is left of it however the supervisor ends.
#pragma once

#include "drive/share_page.hpp"

namespace nagle {

/// The segment's number, the page's token and its maker's user. It is private between a `nagle` and the library of the
/// same build.
inline constexpr const char* kSharesVariable = "NAGLE_SHARES";

/// Policy strings, one to a line, weakest first.
using ChangesText = Text<2047>;
inline constexpr std::string_view kChangesSource = "attach";
/// Adds them to `policy`, alike in every process, so that their totals have the same names.
[[nodiscard]] std::optional<Message> add_changes(std::string_view lines, Policy& policy);

struct JobPage {
  /// Maps the page that the variable's value names, read-only. Null if it has gone or is out of reach.
  static const JobPage* attach(std::string_view variable);
  void detach() const;

  /// Returns the version that it has read into `text`, or nothing if another came meanwhile.
  std::optional<std::uint32_t> read_changes(ChangesText& text) const;
  void publish_changes(const ChangesText& text);

  std::uint32_t token;                 ///< tells the page from a later segment with the same number
  std::atomic<std::uint32_t> version;  ///< counts the changes
  /// The present version's, and room for the next. So a writer that is killed leaves no half-written text in force.
  std::array<std::array<std::atomic<char>, 2048>, 2> changes;
  alignas(64) SharePage shares;  ///< off the cache line of `version`, which every read and write looks at
};

}  // namespace nagle
