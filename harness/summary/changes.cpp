#include "summary/changes.hpp"

#include "support/format.hpp"

namespace nagle {
namespace {

struct Phrase {
  Key key;
  std::string_view value;  ///< empty for any
  std::string_view words;  ///< {} is the value
};

constexpr auto kPhrases = std::to_array<Phrase>({
    {Key::nagle, "on", "joined small writes with Nagle's algorithm"},
    {Key::nagle, "off", "sent small writes at once"},
    {Key::tos, "none", "removed the packets' mark"},
    {Key::tos, "", "marked the packets as {}"},
    {Key::sndbuf, "auto", "let the send buffer grow"},
    {Key::sndbuf, "", "gave the send buffer {}"},
    {Key::rcvbuf, "auto", "let the receive buffer grow"},
    {Key::rcvbuf, "", "gave the receive buffer {}"},
    {Key::congestion, "", "switched to {}"},
    {Key::max_rate, "none", "lifted the program's own ceiling"},
    {Key::max_rate, "", "held each connection to {}"},
    {Key::upload, "", "held uploads to {}"},
    {Key::download, "", "held downloads to {}"},
    {Key::max_delay, "", "aimed to add no more than {} of delay"},
    {Key::notsent_lowat, "", "kept at most {} waiting to be sent"},
    {Key::mss, "", "kept segments to {} bytes"},
    {Key::keepalive, "off", "turned keep-alives off"},
    {Key::keepalive, "on", "probed idle connections"},
    {Key::keepalive, "", "probed idle connections ({})"},
    {Key::user_timeout, "", "gave a silent peer {}"},
    {Key::quickack, "", "acknowledged answers at once"},
    {Key::priority, "", "gave the packets priority {}"},
    {Key::mark, "", "gave the packets the firewall mark {}"},
    {Key::coalesce, "", "gathered small writes ({})"},
    {Key::coalesce_size, "", "gathered up to {}"},
    {Key::coalesce_delay, "", "held writes for up to {}"},
    {Key::connect_timeout, "", "gave each handshake {}"},
    {Key::prefer, "", "tried {} first"},
    {Key::source, "", "connected from {}"},
    {Key::interface, "", "connected through {}"},
    {Key::family, "any", "looked names up in both families"},
    {Key::family, "", "looked names up in {} alone"},
    {Key::idle_timeout, "", "gave an idle connection {}"},
    {Key::backlog, "", "let {} callers wait for its listener"},
    {Key::udp_sndbuf, "", "gave UDP a send buffer of {}"},
    {Key::udp_rcvbuf, "", "gave UDP a receive buffer of {}"},
});

std::string phrase_for(Key key, const std::string& value, const Totals& totals) {
  if (key == Key::tos && value == "none" && totals.had_bulk_mark) return "removed the bulk mark";
  const auto* phrase = std::ranges::find_if(
      kPhrases, [&](const Phrase& each) { return each.key == key && (each.value.empty() || each.value == value); });
  if (phrase == kPhrases.end()) return fmt::format("set {} to {}", option_of(key).name, value);
  return fmt::format(fmt::runtime(phrase->words), value);
}

/// A login and a download have such exchanges too, but stalls there would have cost too little to be worth a word.
std::string what_was_cured(const Totals& totals) {
  constexpr double kLeastCures = 5;
  constexpr auto kStall = 40ms;
  const TimeSpent& time = totals.judgement.time;
  const bool pushed = totals.pushes >= totals.quick_acks;
  const auto count = static_cast<double>(std::max(totals.pushes, totals.quick_acks));
  if (count < kLeastCures || count * kStall < time.whole() / 5 || time.moving > time.round_trips) return "";
  return pushed ? fmt::format("cured a stall by sending {} that Nagle's algorithm held", counted(count, "request"))
                : fmt::format("acknowledged {} at once, so that none could stall", counted(count, "partial answer"));
}

}  // namespace

std::string what_changed(const Totals& totals, const std::map<Key, Value>& bound_settings) {
  std::vector<std::string> parts;
  for (const auto& [change, count] : totals.changes) {
    const std::string share = count == totals.connections ? "" : fmt::format(" (on {} of them)", count);
    parts.push_back(phrase_for(change.first, change.second, totals) + share);
  }
  for (const auto& [key, value] : bound_settings)
    parts.push_back(phrase_for(key, print_value(option_of(key), value).c_str(), totals));
  if (std::string cure = what_was_cured(totals); !cure.empty()) parts.push_back(std::move(cure));
  if (parts.size() > 1) parts.back().insert(0, "and ");
  std::string known = parts.empty() ? "" : join(parts, parts.size() > 2 ? ", " : " ") + '.';
  if (!known.empty()) known.front() = static_cast<char>(std::toupper(known.front()));
  if (totals.unreported == 0) return parts.empty() ? "Nothing was changed." : known;
  return fmt::format("{}{}What was set on {} was not reported.", known, parts.empty() ? "" : " ",
                     counted(static_cast<double>(totals.unreported), "connection"));
}

std::string what_bbr_did(const Totals& totals) {
  if (!totals.story) return "";
  const auto& [former, loss, before, after, kept, was_held_back] = *totals.story;
  if (!kept) return fmt::format("bbr was tried, and taken back in favour of {}.", former);
  // A shorter stretch is a round trip or two, which gives no rate.
  const auto is_rate = [](const Stretch& stretch) { return stretch.time >= 100ms && stretch.bytes > 0; };
  const char* subject = totals.connections == 1 ? "the upload" : "the busiest connection";
  if (!is_rate(after)) return "";
  const std::string rate = format_rate(after.rate()) + (was_held_back ? ", paced to leave others room" : "");
  if (!is_lossy(loss)) return fmt::format("{} left the path idle; under bbr {} ran at {}.", former, subject, rate);
  if (!is_rate(before)) {
    return fmt::format("The path loses {} of packets, which slows {}; under bbr {} ran at {}.", format_share(loss),
                       former, subject, rate);
  }
  // A short stretch still has the speed of slow start, so its rate is not the one that would have lasted.
  return fmt::format("With {} of packets lost, {} held {} at {} for {}; bbr took it to {}.", format_share(loss), former,
                     subject, format_rate(before.rate()), format_time(before.time), rate);
}

}  // namespace nagle
