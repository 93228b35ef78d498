// nagle status: live connections, and what limits each.
#include <fcntl.h>
#include <fmt/chrono.h>

#include <thread>

#include "commands/commands.hpp"
#include "remedy/remedy.hpp"
#include "status/notes.hpp"
#include "status/screen.hpp"
#include "summary/drops.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/json.hpp"

namespace nagle::status {
namespace {

/// Leaves out the columns that say least until the table fits.
std::string fitted(Rows table, std::string alignment, std::size_t columns) {
  const auto fits = [&] {
    const std::string text = format_table(table, alignment);
    std::string_view lines = text;
    while (!lines.empty() && take_until(lines, "\n").size() <= columns) {
      if (lines.empty()) return true;
    }
    return false;
  };
  for (const std::string_view heading :
       {"library", "tos", "congestion", "retransmits", "rtt", "peer", "receiving", "sending", "pid"}) {
    if (fits()) break;
    const auto place = std::ranges::find(table.front(), heading) - table.front().begin();
    for (auto& row : table) row.erase(row.begin() + place);
    alignment.erase(alignment.begin() + place);
  }
  return format_table(table, alignment);
}

std::string as_text(const Snapshot& snapshot, std::size_t columns) {
  Rows table{{"pid", "program", "peer", "sending", "receiving", "rtt", "retransmits", "congestion", "tos", "library",
              "limit", "receive limit"}};
  for (const Row& row : snapshot.rows) {
    const std::optional<Process>& owner = row.connection.owner;
    const Sample& sample = row.connection.last.sample;
    const auto& [sending, receiving] = row.limits;
    const std::string_view loaded = row.library.value_or(false) ? "yes" : "no";
    table.push_back({owner ? std::to_string(owner->pid) : "?", row.program(), row.connection.peer.print().c_str(),
                     format_rate(std::round(sending.rate)), format_rate(std::round(receiving.rate)),
                     format_time(row.limits.main().rtt), format_count(sample.info.tcpi_total_retrans),
                     sample.congestion.c_str(), print_value(option_of(Key::tos), Value::of(sample.tos)).c_str(),
                     std::string(row.library ? loaded : "?"), limit_label(sending), limit_label(receiving)});
  }
  std::string text = fitted(std::move(table), "rllrrrrlllll", columns);
  if (snapshot.rows.empty())
    text = snapshot.hidden > 0 ? "You have no connection of your own.\n" : "No TCP connections.\n";
  for (const Paragraph& note : notes_on(snapshot)) {
    text += '\n';
    for (const std::string& line : note) text += join(wrapped(line, columns), "\n") + '\n';
  }
  return text;
}

/// Empty if no policy would help while the program runs.
std::string attach_line(const Row& row) {
  for (const Remedy& remedy : remedies_for(row.limits.main())) {
    if (std::string command = command_for(remedy, row); command.starts_with("nagle attach")) return command;
  }
  return "";
}

Json json_of(const Row& row) {
  const std::optional<Process>& owner = row.connection.owner;
  const Sample& sample = row.connection.last.sample;
  const auto& [sending, receiving] = row.limits;
  const Diagnosis& main = row.limits.main();
  const std::string silence = note_on_silence(row);
  return {{"pid", owner ? Json(owner->pid) : Json()},
          {"program", owner ? Json(owner->name) : Json()},
          {"local", row.connection.local.print().view()},
          {"peer", row.connection.peer.print().view()},
          {"bytes_sent_per_second", sending.rate},
          {"bytes_received_per_second", receiving.rate},
          {"rtt_seconds", sending.rtt.count()},
          {"min_rtt_seconds", sending.base_rtt.count()},
          {"queue_seconds", main.queue().count()},
          {"retransmits", sample.info.tcpi_total_retrans},
          {"recent_retransmits", sample.info.tcpi_total_retrans - row.connection.first.sample.info.tcpi_total_retrans},
          {"loss", sending.loss},
          {"congestion", sample.congestion.c_str()},
          {"tos", sample.tos},
          {"library", value_or_null(row.library)},
          {"limit", limit_word(sending)},
          {"explanation", explain(sending)},
          {"receive_limit", limit_word(receiving)},
          {"receive_explanation", silence.empty() ? explain(receiving) : silence},
          {"suspected", json_if(!main.sure, likeliest_word(main))},
          {"advice", text_or_null(join(advice_for(row, main), "\n"))},
          {"attach", text_or_null(attach_line(row))}};
}

Json json_of(const Snapshot& snapshot) {
  Json connections = Json::array();
  for (const Row& row : snapshot.rows) connections.push_back(json_of(row));
  return {{"format", 1},
          {"connections", connections},
          {"hidden_connections", snapshot.hidden},
          {"drops", json_of_drops(snapshot.drops, /*is_running=*/true)}};
}

void look_once(Survey& survey, const std::string& json) {
  const Snapshot snapshot = survey.settled();
  if (json != "-") fmt::print("{}", as_text(snapshot, columns_of(STDOUT_FILENO)));
  if (!json.empty()) write_file(json, print_json(json_of(snapshot)));
  if (json == "-" && snapshot.rows.empty() && snapshot.hidden > 0)
    warn(note_on_hidden(snapshot) + " sudo nagle status");
}

std::string time_of_day() { return fmt::format("{:%H:%M:%S}", fmt::localtime(std::time(nullptr))); }

/// Each function ends when the watched processes have.
class Watch {
 public:
  Watch(Survey& survey, const std::string& json) : survey_(survey) {
    if (json.empty()) return;
    const int fd =
        json == "-" ? dup(STDOUT_FILENO) : open(json.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    json_ = Descriptor(checked(fd, "write " + json));
  }

  void as_stream(bool with_text) {
    while (advance([](Seconds time) { std::this_thread::sleep_for(time); })) {
      if (!with_text) continue;
      const Canvas canvas{.unicode = Screen::has_unicode()};
      write_all(STDOUT_FILENO, join(board_.draw(canvas, time_of_day()), "\n") + "\n\n");
    }
  }

  /// It also ends when the user quits.
  void on_screen() {
    struct Quit {};
    Screen screen;
    const auto redraw = [this] { Screen::show(board_.draw(Screen::canvas(), "q quits  " + time_of_day())); };
    const auto pause = [&](Seconds time) {
      const Screen::Event event = screen.wait(time);
      if (event == Screen::Event::quit) throw Quit{};
      if (event == Screen::Event::redraw) redraw();
    };
    try {
      for (redraw(); advance(pause);) redraw();
    } catch (const Quit&) {
      return;
    }
  }

 private:
  bool advance(const Survey::Pause& pause) {
    Snapshot snapshot = survey_.next_second(pause);
    if (survey_.is_over()) return false;
    if (json_) write_all(json_.get(), print_json_line(json_of(snapshot)));
    board_.add(std::move(snapshot));
    return true;
  }

  Survey& survey_;
  Descriptor json_;
  Board board_;
};

}  // namespace
}  // namespace nagle::status

int nagle::status_command(const StatusOptions& options) {
  status::Survey survey(options.pid);
  if (!options.pid && parse_number(options.json)) {
    warn(fmt::format("the JSON goes to the file '{0}'; for that process, use --json - {0}", options.json));
  }
  if (!options.watch) {
    status::look_once(survey, options.json);
    return 0;
  }
  status::Watch watch(survey, options.json);
  if (options.json != "-" && status::Screen::is_available()) {
    watch.on_screen();
  } else {
    watch.as_stream(options.json != "-");
  }
  if (options.pid && survey.is_over()) fmt::print(stderr, "nagle: process {} has ended\n", *options.pid);
  return 0;
}
