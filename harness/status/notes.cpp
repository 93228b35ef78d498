#include "status/notes.hpp"

#include <cmath>

#include "summary/drops.hpp"
#include "support/format.hpp"

namespace nagle::status {
namespace {

/// Rows that have the same limit for the same reason.
struct Alike {
  const Diagnosis* diagnosis;
  std::vector<const Row*> rows;
};

std::optional<pid_t> pid_of(const Row& row) {
  return row.connection.owner ? std::optional(row.connection.owner->pid) : std::nullopt;
}

/// A program that has little to send is the usual state of things, and so is the lesser direction of a transfer.
bool is_worth_a_note(const Row& row, const Diagnosis& diagnosis) {
  constexpr double kDownloadRate = 64 * 1024;
  if (diagnosis.cause == Cause::idle) return false;
  const bool is_main = &diagnosis == &row.limits.main();
  if (diagnosis.cause == Cause::round_trips) return is_main;
  if (diagnosis.cause == Cause::sender) return is_main && diagnosis.rate >= kDownloadRate;
  if (diagnosis.cause == Cause::program && !diagnosis.receiving) return is_main && !diagnosis.sure;
  return is_main || diagnosis.sure;
}

std::vector<Alike> group_alike(const std::vector<Row>& rows) {
  std::vector<Alike> groups;
  std::map<std::string, std::size_t> places;
  for (const Row& row : rows) {
    for (const Diagnosis* diagnosis : {&row.limits.sending, &row.limits.receiving}) {
      if (!is_worth_a_note(row, *diagnosis)) continue;
      const std::string who = diagnosis->sharers > 1
                                  ? std::to_string(diagnosis->shared_rate)
                                  : fmt::format("{} {}", row.program(), row.connection.peer.address.print().view());
      const auto [place, is_new] = places.try_emplace(
          fmt::format("{} {} {} {}", who, limit_label(*diagnosis), diagnosis->receiving, diagnosis->far_end),
          groups.size());
      if (is_new) groups.push_back({diagnosis, {}});
      groups[place->second].rows.push_back(&row);
    }
  }
  return groups;
}

/// "a, b and 3 more"
std::string first_few(std::vector<std::string> names) {
  constexpr std::size_t kMost = 2;
  if (names.size() <= kMost) return join(names, " and ");
  const std::size_t more = names.size() - kMost;
  names.resize(kMost);
  return fmt::format("{} and {} more", join(names, ", "), more);
}

Paragraph note_on(const Alike& group) {
  constexpr std::size_t kMostCommands = 4;
  const Diagnosis& diagnosis = *group.diagnosis;
  std::vector<std::string> programs;
  std::vector<std::string> peers;
  for (const Row* row : group.rows) {
    add_once(programs, printable(row->program()));
    add_once(peers, row->connection.peer.print().c_str());
  }
  const bool one_of_many = group.rows.size() > 1 && diagnosis.sharers < 2;
  Paragraph note{
      fmt::format("{} {} {}{}: {}", first_few(programs), diagnosis.receiving ? "from" : "to", first_few(peers),
                  one_of_many ? fmt::format(", the busiest of {} alike", group.rows.size()) : "", explain(diagnosis))};
  // A dialogue that lasts through a survey is more than a login.
  const Circumstances run{.programs = group.rows.front()->programs, .exchanges = INFINITY};
  for (const Remedy& remedy : remedies_for(diagnosis, run)) {
    note.emplace_back(remedy.text);
    Paragraph commands;
    for (const Row* row : group.rows) {
      const std::string command = command_for(remedy, *row);
      if (!command.empty() && commands.size() < kMostCommands) add_once(commands, "  " + command);
    }
    note.insert(note.end(), commands.begin(), commands.end());
  }
  return note;
}

}  // namespace

std::string command_for(Remedy remedy, const Row& row) {
  // A job has its supervisor already, and a second one would leave the library's connections alone.
  if (remedy.means == Remedy::Means::follow && row.is_in_job) remedy.means = Remedy::Means::attach;
  if (remedy.means == Remedy::Means::follow && row.library.value_or(false)) remedy.means = Remedy::Means::restart;
  return nagle::command_for(remedy, pid_of(row));
}

Paragraph advice_for(const Row& row, const Diagnosis& diagnosis) {
  Paragraph note = note_on({&diagnosis, {&row}});
  note.erase(note.begin());
  return note;
}

std::vector<Paragraph> notes_on(const Snapshot& snapshot) {
  std::vector<Paragraph> notes = map_each(group_alike(snapshot.rows), note_on);
  // Among many connections most are silent, and rightly so.
  if (snapshot.rows.size() == 1) {
    if (std::string note = note_on_silence(snapshot.rows.front()); !note.empty()) notes.push_back({std::move(note)});
  }
  for (const BoundSocket& socket : snapshot.drops) {
    const Advice advice = advice_on_drops(socket, socket.held.process.pid);
    notes.push_back({explain_drops(socket), advice.text, "  " + advice.command});
  }
  if (snapshot.hidden > 0) notes.push_back({note_on_hidden(snapshot), "  sudo nagle status"});
  return notes;
}

std::string note_on_hidden(const Snapshot& snapshot) {
  if (snapshot.hidden == 0) return "";
  return fmt::format(
      "Not shown: {} of another user. sshd's sockets are root's, even those of your own login and transfers. To see "
      "them:",
      counted(static_cast<double>(snapshot.hidden), "connection"));
}

std::string note_on_silence(const Row& row) {
  const tcp_info& info = row.connection.last.sample.info;
  const bool waits = row.limits.main().cause == Cause::idle && TcpState{info.tcpi_state} == TcpState::established;
  return waits ? explain_silence(info) : "";
}

}  // namespace nagle::status
