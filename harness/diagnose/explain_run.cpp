// The sentences for where a run's time went.
#include <cmath>

#include "diagnose/run_judge.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

struct Part {
  Seconds time;
  std::string subject;
};

/// 170 for 173, since the count is an estimate.
double roughly(double count) {
  const double step = std::pow(10, std::max(0.0, std::floor(std::log10(std::max(count, 1.0))) - 1));
  return std::max(1.0, std::round(count / step) * step);
}

std::string name_round_trips(const Judgement& judgement) {
  if (judgement.main().cause == Cause::stall) return "exchanges that stall";
  if (judgement.trip <= 0s) return "round trips";
  const double count = roughly(judgement.exchanges());
  const bool reconnects = judgement.time.handshakes > std::max(2.5 * judgement.trip, judgement.time.round_trips / 4);
  return fmt::format("{}{} at {}{}", count > 1 ? "about " : "", counted(count, "exchange"), format_time(judgement.trip),
                     reconnects ? fmt::format(", {} of them to open connections,",
                                              format_count(roughly(judgement.time.handshakes / judgement.trip)))
                                : "");
}

/// The largest first. A handshake is told as the round trip that it is.
std::vector<Part> parts_of(const Judgement& judgement) {
  const TimeSpent& time = judgement.time;
  const Seconds alone = time.unconnected - time.handshakes;
  const bool at_start = judgement.before_first_connection >= 0.8 * alone;
  std::vector<Part> parts{{alone, at_start ? "the time before the first connection, as for start-up or a name look-up,"
                                           : "time with no connection"},
                          {time.moving, "moving data"},
                          {time.round_trips + time.handshakes, name_round_trips(judgement)},
                          {time.far_end, "waiting for the far end"},
                          {time.program, "waiting for the program"}};
  std::ranges::stable_sort(parts, std::greater{}, &Part::time);
  return parts;
}

}  // namespace

std::string explain_time(const Judgement& judgement) {
  const std::vector<Part> parts = parts_of(judgement);
  const Seconds whole = judgement.time.whole();
  std::string text = fmt::format("{} took {} of {}", parts[0].subject, format_time(parts[0].time), format_time(whole));
  for (const Part& part : std::span(parts).subspan(1, 2)) {
    if (part.time >= whole / 7) text += fmt::format("; {} took {}", part.subject, format_time(part.time));
  }
  text.front() = static_cast<char>(std::toupper(text.front()));
  return text + '.';
}

std::string explain_giving_way(const Judgement& judgement) {
  const auto& [time, cost] = judgement.gave_way;
  if (time == 0s) return "";
  return fmt::format("To keep the line's delay short it gave way for {}{}.", format_time(time),
                     cost ? ", which cost about " + format_time(*cost)
                          : "; it never had the line to itself, so the cost is not known");
}

}  // namespace nagle
