// The sentences below the table of connections.
#pragma once

#include "remedy/remedy.hpp"
#include "status/survey.hpp"

namespace nagle::status {

/// Sentences, and commands that start with two spaces.
using Paragraph = std::vector<std::string>;

/// The command that carries the remedy out for the row's process. It may be empty.
std::string command_for(Remedy remedy, const Row& row);

/// What would help against one of the row's limits.
Paragraph advice_for(const Row& row, const Diagnosis& diagnosis);

/// One for each limit that is worth a word, however many connections have it, and one for what could not be seen.
std::vector<Paragraph> notes_on(const Snapshot& snapshot);

/// Empty if no connection is hidden.
std::string note_on_hidden(const Snapshot& snapshot);

/// What a silence that counters cannot explain may mean. Empty unless the connection may be waiting for its peer.
std::string note_on_silence(const Row& row);

}  // namespace nagle::status
