#include "lab/link.hpp"

#include <span>
#include <utility>
#include <vector>

#include "lab/recording.hpp"
#include "policy/values.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle::lab {
namespace {

using namespace std::chrono_literals;

struct Preset {
  std::string_view name;
  std::string_view keys;
};

constexpr auto kPresets = std::to_array<Preset>({
    {"lan", "rate=500Mbit,rtt=1ms,queue=1000"},
    {"dsl", "rate=16Mbit,rtt=20ms,queue=100"},
    {"wifi", "rate=40Mbit,rtt=4ms,queue=200,packet_cost=100us"},
    {"wifi-qos", "rate=28Mbit,rtt=4ms,queue=200,bulk_share=13%"},
    {"lossy", "rate=100Mbit,rtt=40ms,queue=1000,loss=1%"},
    {"longfat", "rate=500Mbit,rtt=100ms,queue=5000"},
    {"cable", "rate=200Mbit/20Mbit,rtt=16ms,queue=250,pause=2ms,loss=0.02%"},
    {"lte", "rate=60Mbit/24Mbit,rtt=45ms,queue=500,pause=5ms,fade=50%,loss=0.1%"},
    {"satellite", "rate=150Mbit/20Mbit,rtt=35ms,queue=200,pause=4ms,fade=40%,loss=0.5%"},
});

/// Why a value was refused, completing "'VALUE' ...". Empty if it was taken.
using Refusal = std::string_view;

template <class Field, class T>
Refusal assign(Field& field, Parsed<T> parsed, std::type_identity_t<T> least, std::type_identity_t<T> most,
               Refusal out_of_range) {
  if (!parsed) return parsed.error;
  if (parsed.value < least || parsed.value > most) return out_of_range;
  field = static_cast<Field>(parsed.value);
  return {};
}

Parsed<double> parse_percentage(std::string_view text) {
  double percent = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), percent, std::chars_format::fixed);
  const std::string_view unit(end, text.end());
  // from_chars also reads "nan", which no range check would catch.
  if (error == std::errc{} && percent >= 0 && (unit == "%" || (unit.empty() && percent == 0))) return {percent / 100};
  return {.error = "is not a percentage such as 1% or 0.5%"};
}

Refusal set_rate(std::int64_t& rate, std::string_view text) {
  return assign(rate, parse_rate(text), 1'000, 1'250'000'000, "is not between 8kbit and 10Gbit");
}

/// One rate, or DOWN/UP. The slash of a unit such as MB/s has a letter after it.
Refusal set_rates(Link& link, std::string_view text) {
  link.rate_down = 0;
  for (std::size_t at = 0; at + 1 < text.size(); ++at) {
    if (text[at] != '/' || lower(text[at + 1]) == 's') continue;
    const Refusal refusal = set_rate(link.rate_down, text.substr(0, at));
    return refusal.empty() ? set_rate(link.rate, text.substr(at + 1)) : refusal;
  }
  return set_rate(link.rate, text);
}

Refusal set_trace(std::shared_ptr<const Recording>& trace, std::string_view text) {
  trace = same_word(text, "none") ? nullptr : read_recording(std::string(text));
  return {};
}

Refusal set_codel(Link& link, std::string_view text) {
  link.codel = {};
  return same_word(text, "none") ? ""
                                 : assign(link.codel, parse_duration(text), 100us, 1s, "is not between 100us and 1s");
}

Refusal set_sack(Link& link, std::string_view text) {
  const Parsed<bool> parsed = parse_switch(text);
  link.sack = parsed.value;
  return parsed.error;
}

Refusal set_congestion(Link& link, std::string_view text) {
  constexpr std::size_t kLongestName = 15;
  link.congestion.clear();
  for (const char letter : text) link.congestion += lower(letter);
  const bool plain = link.congestion.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == std::string::npos;
  return plain && text.size() <= kLongestName ? "" : "is not the name of a congestion control, such as cubic or bbr";
}

Refusal set_police(Link& link, std::string_view text) {
  link.police = 0;
  return same_word(text, "none") ? "" : set_rate(link.police, text);
}

Refusal set_family(bool& carried, std::string_view text) {
  carried = same_word(text, "on");
  return carried || same_word(text, "dead") ? "" : "is neither on nor dead";
}

struct LinkKey {
  std::string_view name;
  std::string_view example;
  std::string_view help;
  Refusal (*set)(Link&, std::string_view);
  bool can_change = true;
};

constexpr auto kKeys = std::to_array<LinkKey>({
    {"rate", "20Mbit", "each way, counting IP and TCP headers; 100Mbit/10Mbit is toward the near end, and from it",
     set_rates},
    {"trace", "FILE", "a recording in mahimahi's format, in place of the rate from the near end",
     [](Link& link, std::string_view text) { return set_trace(link.trace, text); }},
    {"trace_down", "FILE", "the same toward the near end",
     [](Link& link, std::string_view text) { return set_trace(link.trace_down, text); }},
    {"rtt", "40ms", "the round trip of the empty link",
     [](Link& link, std::string_view text) {
       return assign(link.rtt, parse_duration(text), 0s, 10s, "is longer than 10s");
     }},
    {"jitter", "2ms", "each packet's delay varies by up to this, each way, which reorders packets",
     [](Link& link, std::string_view text) {
       return assign(link.jitter, parse_duration(text), 0s, 5s, "is longer than 5s");
     }},
    {"pause", "5ms", "a model of a radio: packets come in bursts and in order, after pauses of this mean length",
     [](Link& link, std::string_view text) {
       return assign(link.pause, parse_duration(text), 0s, 1s, "is longer than 1s");
     }},
    {"fade", "50%", "a model of a radio: twice a second the rate is drawn anew, up to this much lower",
     [](Link& link, std::string_view text) {
       return assign(link.fade, parse_percentage(text), 0, 0.99, "is more than 99%");
     }},
    {"loss", "1%", "packets lost at random, each way",
     [](Link& link, std::string_view text) {
       return assign(link.loss, parse_percentage(text), 0, 1, "is more than 100%");
     }},
    {"loss_burst", "4", "the same loss, in bursts of this many packets on average",
     [](Link& link, std::string_view text) {
       return assign(link.loss_burst, parse_number(text), 2, 1'000, "is not between 2 and 1000 packets");
     }},
    {"police", "20Mbit", "a token-bucket policer, which drops what exceeds this rate and queues nothing", set_police},
    {"police_burst", "256K", "the size of the policer's bucket (default: 64K)",
     [](Link& link, std::string_view text) {
       return assign(link.police_burst, parse_size(text), 1'500, 1 << 30, "is not between 1500 bytes and 1G");
     }},
    {"queue", "200", "packets that can wait for the link; more are dropped",
     [](Link& link, std::string_view text) {
       return assign(link.queue, parse_number(text), 1, 100'000, "is not between 1 and 100000 packets");
     }},
    {"codel", "5ms", "CoDel manages the queue, with this target (default: none)", set_codel},
    {"packet_cost", "100us", "air time that each packet takes, whatever its size",
     [](Link& link, std::string_view text) {
       return assign(link.packet_cost, parse_duration(text), 0s, 1s, "is longer than 1s");
     }},
    {"bulk_share", "13%", "a model of Wi-Fi's background queue: the part of the rate left to packets marked as bulk",
     [](Link& link, std::string_view text) {
       return assign(link.bulk_share, parse_percentage(text), 0.001, 1, "is not between 0.1% and 100%");
     }},
    {"mtu", "1400", "larger packets vanish, each way, and no ICMP message says so",
     [](Link& link, std::string_view text) {
       return assign(link.mtu, parse_number(text), 576, 1'500, "is not between 576 and 1500 bytes");
     }},
    {"ipv4", "dead", "IPv4 packets go nowhere (default: on)",
     [](Link& link, std::string_view text) { return set_family(link.carries_ipv4, text); }},
    {"ipv6", "dead", "IPv6 packets go nowhere (default: on)",
     [](Link& link, std::string_view text) { return set_family(link.carries_ipv6, text); }},
    {"sack", "off", "selective acknowledgements at both ends (default: on)", set_sack, false},
    {"congestion", "bbr", "both ends' default congestion control (default: cubic)", set_congestion, false},
    {"seed", "7", "decides which packets are lost or delayed (default: 1)",
     [](Link& link, std::string_view text) { return assign(link.seed, parse_number(text), 0, INT64_MAX, ""); }, false},
    {"at", "10s", "the keys after this take effect so long after CMD starts; may be repeated",
     [](Link&, std::string_view) { return Refusal("needs a link that can change"); }},
});

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw WrongCall(Message::of("--link: ", parts...).c_str());
}

template <class Row, std::size_t Count>
const Row* find(const std::array<Row, Count>& rows, std::string_view name) {
  const auto* found = std::ranges::find_if(rows, [&](const Row& row) { return same_word(row.name, name); });
  return found == rows.end() ? nullptr : found;
}

template <class Row, std::size_t Count>
const Row& require(const std::array<Row, Count>& rows, std::string_view name, std::string_view kind) {
  if (const Row* row = find(rows, name)) return *row;
  Suggestion suggestion(name);
  for (const Row& row : rows) suggestion.consider(row.name);
  refuse("unknown ", kind, ' ', Quoted{name},
         suggestion.is_near() ? suggestion.hint().view() : "; `nagle lab --help` lists them");
}

std::vector<std::string_view> items_of(std::string_view text) {
  std::vector<std::string_view> items;
  for (std::size_t start = 0, at = 0; at <= text.size(); ++at) {
    // The comma of "1,5%" stays in its value, whose parser then refuses it.
    const bool in_number = at > start && at + 1 < text.size() && is_digit(text[at - 1]) && is_digit(text[at + 1]);
    if (at < text.size() && (text[at] == ',' ? in_number : kBlanks.find(text[at]) == std::string_view::npos)) continue;
    if (at > start) items.push_back(text.substr(start, at - start));
    start = at + 1;
  }
  return items;
}

void set_key(Link& link, std::string_view item) {
  const LinkKey& key = require(kKeys, take_until(item, "="), "key");
  const std::string_view value = unquote(item);
  if (value.empty()) refuse(key.name, " needs a value, as in ", key.name, '=', key.example);
  if (const Refusal refusal = key.set(link, value); !refusal.empty()) {
    refuse(key.name, ": ", Quoted{value}, ' ', refusal);
  }
}

/// A change may end the losses or the policer, or lose everything, and leave the burst that was set `before` it.
void check_combination(const Link& link, const Link& before) {
  if (link.least_delay() < 0s) refuse("jitter can be at most half of rtt, since it varies the delay of each direction");
  if (link.police == 0 && link.police_burst != before.police_burst) refuse("police_burst needs police=RATE");
  if (link.loss_burst == 0 || (link.loss_burst == before.loss_burst && (link.loss == 0 || link.loss == 1))) return;
  if (link.loss == 0) refuse("loss_burst needs some loss, as in loss=1%");
  // At least one packet gets through between two bursts.
  const auto burst = static_cast<double>(link.loss_burst);
  if (link.loss > burst / (burst + 1)) refuse("that much loss needs longer bursts; raise loss_burst");
}

bool is_key(std::string_view item) { return item.find('=') != std::string_view::npos || find(kKeys, item) != nullptr; }

bool starts_change(std::string_view item) { return same_word(take_until(item, "="), "at"); }

Link link_of(std::span<const std::string_view> items) {
  Link link;
  const Preset* preset = nullptr;
  std::vector<std::string_view> overrides;
  for (const std::string_view item : items) {
    if (is_key(item)) {
      set_key(link, item);  // now, so that the first mistake is the one reported
      overrides.push_back(item);
      continue;
    }
    const Preset& named = require(kPresets, item, "preset");
    if (preset != nullptr) refuse("two presets, ", Quoted{preset->name}, " and ", Quoted{named.name}, "; name one");
    preset = &named;
  }
  for (const std::string_view item : items_of((preset != nullptr ? *preset : kPresets[0]).keys)) set_key(link, item);
  for (const std::string_view item : overrides) set_key(link, item);
  check_combination(link, Link());
  return link;
}

/// `items` are one `at=TIME` and the keys that follow it.
LinkChange change_of(std::span<const std::string_view> items, const Link& before) {
  std::string_view time = items.front();
  take_until(time, "=");
  if (time.empty()) refuse("at needs a value, as in at=10s");
  const Parsed<std::chrono::microseconds> at = parse_duration(unquote(time));
  if (!at) refuse("at: ", Quoted{time}, ' ', at.error);
  if (items.size() == 1) refuse("at=", time, " changes nothing; put the keys after it, as in at=", time, ",rate=5Mbit");

  LinkChange change{at.value, before};
  for (const std::string_view item : items.subspan(1)) {
    if (find(kPresets, item) != nullptr) refuse("the preset ", Quoted{item}, " must come before the first at=");
    std::string_view rest = item;
    const LinkKey& key = require(kKeys, take_until(rest, "="), "key");
    if (!key.can_change) refuse(key.name, " cannot change during a run; put it before the first at=");
    set_key(change.link, item);
  }
  check_combination(change.link, before);
  return change;
}

}  // namespace

Link parse_link(std::string_view text) { return link_of(items_of(text)); }

Schedule parse_schedule(std::string_view text) {
  const std::vector<std::string_view> items = items_of(text);
  auto next = std::ranges::find_if(items, starts_change);
  Schedule schedule{link_of({items.begin(), next}), {}};
  std::vector<LinkChange>& changes = schedule.changes;
  while (next != items.end()) {
    const auto start = std::exchange(next, std::find_if(next + 1, items.end(), starts_change));
    LinkChange change = change_of({start, next}, changes.empty() ? schedule.first : changes.back().link);
    if (!changes.empty() && change.at <= changes.back().at) {
      refuse(Quoted{*start}, " is not later than the change before it; each time counts from the start of CMD");
    }
    changes.push_back(std::move(change));
  }
  return schedule;
}

std::string describe_links() {
  std::vector<std::vector<std::string>> presets;
  presets.reserve(kPresets.size());
  for (const Preset& preset : kPresets) presets.push_back({"", std::string(preset.name), std::string(preset.keys)});
  std::vector<std::vector<std::string>> keys;
  keys.reserve(kKeys.size());
  for (const LinkKey& key : kKeys) {
    keys.push_back({"", fmt::format("{}={}", key.name, key.example), std::string(key.help)});
  }
  return "A LINK is a preset and key=value items, such as lossy,rtt=80ms.\n\nPresets:\n" +
         format_table(presets, "lll") + "\nKeys:\n" + format_table(keys, "lll");
}

}  // namespace nagle::lab
