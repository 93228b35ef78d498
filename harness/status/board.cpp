#include "status/board.hpp"

#include <cmath>

#include "status/notes.hpp"
#include "support/format.hpp"

namespace nagle::status {
namespace {

constexpr std::size_t kLongestPlot = 60;

/// One bar for each second, as high as its share of the highest that is shown.
std::string plot(const std::deque<double>& rates, std::size_t width, bool unicode) {
  constexpr std::array<std::string_view, 8> kBlocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::array<std::string_view, 8> kLetters{"_", ".", ":", "-", "=", "+", "*", "#"};
  const std::vector<double> shown(rates.end() - static_cast<std::ptrdiff_t>(std::min(width, rates.size())),
                                  rates.end());
  // An idle connection's chatter stays flat.
  const double highest = std::max(kLeastBytes, std::ranges::max(shown));
  std::string bars;
  for (const double rate : shown) {
    bars += (unicode ? kBlocks : kLetters).at(static_cast<std::size_t>(std::lround(rate / highest * 7)));
  }
  return bars;
}

/// In one unit, so that the eye can compare a column.
std::string megabits(double bytes_per_second) {
  const double rate = bytes_per_second * 8 / 1e6;
  if (rate == 0) return "0";
  return rate < 0.005 ? "<0.01" : fmt::format("{:.{}f}", rate, rate < 9.995 ? 2 : rate < 99.95 ? 1 : 0);
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) lines.emplace_back(take_until(text, "\n"));
  return lines;
}

}  // namespace

void Board::add(Snapshot snapshot) {
  using Name = std::pair<std::string, std::string>;
  std::map<Name, std::deque<double>> history;
  for (Group& group : std::exchange(groups_, {})) history[{group.program, group.peer}] = std::move(group.rates);
  std::map<Name, std::size_t> places;
  for (const Row& row : snapshot.rows) {
    const Name name{row.program(), row.connection.peer.address.print().c_str()};
    const auto [place, is_new] = places.try_emplace(name, groups_.size());
    if (is_new) {
      groups_.push_back({.program = name.first,
                         .peer = name.second,
                         .limit = limit_label(row.limits.main()),
                         .rates = std::move(history[name])});
    }
    Group& group = groups_[place->second];
    group.connections += 1;
    group.sending += row.limits.sending.rate;
    group.receiving += row.limits.receiving.rate;
  }
  for (Group& group : groups_) {
    if (group.rates.size() == kLongestPlot) group.rates.pop_front();
    group.rates.push_back(group.sending + group.receiving);
  }
  std::ranges::stable_sort(groups_, std::greater{},
                           [](const Group& group) { return std::pair(group.limit != "idle", group.rates.back()); });
  snapshot_ = std::move(snapshot);
}

std::vector<std::string> Board::table(const Canvas& canvas) const {
  // The other columns and the gaps take 40. The names get 30 before the plot gets any, and the program up to 15 of
  // them.
  const std::size_t rest = std::max<std::size_t>(canvas.columns, 54) - 40;
  const std::size_t for_names = std::max(std::min<std::size_t>(rest, 30), rest - 10);
  const std::size_t for_program = std::min<std::size_t>(15, for_names / 2);
  Rows rows{{"program", "peer", "conns", "up", "down", "limit"}};
  std::size_t longest_program = rows.front().front().size();
  for (const Group& group : groups_) {
    rows.push_back({shortened(printable(group.program), for_program), group.peer, std::to_string(group.connections),
                    megabits(group.sending), megabits(group.receiving), group.limit});
    longest_program = std::max(longest_program, rows.back().front().size());
  }
  // The limit's column has the width of its longest word, so that the plots stay in place.
  for (auto& row : rows) {
    row[1] = shortened(row[1], for_names - longest_program);
    row = {row[0],
           row[1],
           row[2],
           fmt::format("{:>5}", row[3]),
           fmt::format("{:>5}", row[4]),
           fmt::format("{:12}", row[5]),
           "|"};
  }
  std::vector<std::string> lines = lines_of(format_table(rows, "llrrrll"));
  const std::size_t taken = lines.front().size() - 1;
  const std::size_t width = canvas.columns > taken ? canvas.columns - taken : 0;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    lines[at].pop_back();
    if (width > 0) lines[at] += at == 0 ? "history" : plot(groups_[at - 1].rates, width, canvas.unicode);
  }
  return lines;
}

std::vector<std::string> Board::draw(const Canvas& canvas, std::string_view corner) const {
  double sending = 0;
  double receiving = 0;
  for (const Group& group : groups_) {
    sending += group.sending;
    receiving += group.receiving;
  }
  std::string title = "Watching for a second...";
  if (snapshot_) {
    title =
        fmt::format("{}, in Mbit/s: {} up, {} down", counted(static_cast<double>(snapshot_->rows.size()), "connection"),
                    megabits(sending), megabits(receiving));
  }
  if (title.size() + corner.size() < canvas.columns)
    title += fmt::format("{:>{}}", corner, canvas.columns - title.size());
  std::vector<std::string> lines{title};

  std::vector<std::string> notes;
  for (const Paragraph& paragraph : snapshot_ ? notes_on(*snapshot_) : std::vector<Paragraph>{}) {
    std::vector<std::string> note{""};
    for (const std::string& text : paragraph)
      std::ranges::copy(wrapped(text, canvas.columns), std::back_inserter(note));
    // Notes get half of the screen, or what the table leaves of it.
    const std::size_t room = std::max(canvas.lines / 2, canvas.lines - std::min(canvas.lines, groups_.size() + 3));
    if (notes.size() + note.size() > room) break;
    notes.insert(notes.end(), note.begin(), note.end());
  }
  if (!groups_.empty()) {
    lines.emplace_back();
    std::ranges::copy(table(canvas), std::back_inserter(lines));
  }
  if (const std::size_t room = canvas.lines - notes.size(); lines.size() > room && room > 3) {
    const std::size_t left_out = lines.size() - room + 1;
    lines.resize(room - 1);
    lines.push_back(fmt::format("... and {} more", left_out));
  }
  lines.insert(lines.end(), notes.begin(), notes.end());
  lines.resize(std::min(lines.size(), canvas.lines));
  for (std::string& line : lines) line = clipped(line, canvas.columns);
  return lines;
}

}  // namespace nagle::status
