#include "measure/plan.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <random>

#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle::measure {
namespace {

constexpr std::size_t kMostVariants = 1000;

bool is_name(std::string_view text) {
  const auto fits = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter == '-'; };
  return !text.empty() && std::ranges::all_of(text, fits);
}

Scan parse_scan(const std::string& flag) {
  const std::size_t equals = flag.find('=');
  Scan scan{flag.substr(0, equals), {""}};
  if (equals == std::string::npos || !is_name(scan.name)) {
    throw WrongCall(fmt::format("--scan: '{}' is not NAME=a,b,c, with a NAME of letters, digits, _ and -", flag));
  }
  if (equals + 1 == flag.size()) throw WrongCall(fmt::format("--scan: {} has no values", scan.name));
  for (std::size_t at = equals + 1; at < flag.size(); ++at) {
    if (flag[at] == ',') {
      scan.values.emplace_back();
    } else {
      scan.values.back() += flag[flag.compare(at, 2, "\\,") == 0 ? ++at : at];
    }
  }
  return scan;
}

/// The entry whose {NAME} stands at the start of `text`, if any.
ScanPoint::const_iterator placevariable_at(std::string_view text, const ScanPoint& point) {
  return std::ranges::find_if(point, [text](const auto& entry) { return text.starts_with('{' + entry.first + '}'); });
}

/// An expansion of `name` that is one piece of text inside the quotes `open` (0 for none).
std::string reference_to(const std::string& name, char open) {
  if (open == '"') return "${" + name + '}';
  return fmt::format("{0}\"${1}\"{0}", open == '\'' ? "'" : "", name);
}

void require_use(const Plan& plan, const Scan& scan) {
  const auto uses = [&](const std::string& text) { return text.find('{' + scan.name + '}') != std::string::npos; };
  if (std::ranges::any_of(plan.command, uses) || std::ranges::any_of(plan.policies, uses)) return;
  if (uses(plan.prepare) || uses(plan.serve) || uses(plan.input)) return;
  throw WrongCall(fmt::format("--scan: {{{}}} is not in the command, -p, --prepare, --serve or --input", scan.name));
}

}  // namespace

std::vector<Scan> parse_scans(const std::vector<std::string>& flags) {
  std::vector<Scan> scans;
  for (const std::string& flag : flags) {
    Scan scan = parse_scan(flag);
    if (std::ranges::find(scans, scan.name, &Scan::name) != scans.end()) {
      throw WrongCall(fmt::format("--scan: {} is given twice; list its values with commas", scan.name));
    }
    scans.push_back(std::move(scan));
  }
  return scans;
}

std::string print_scan(const Scan& scan) {
  std::string text = scan.name;
  for (const std::string& value : scan.values) {
    text += &value == scan.values.data() ? '=' : ',';
    for (const char letter : value) text += letter == ',' ? std::string("\\,") : std::string(1, letter);
  }
  return text;
}

std::string describe(const ScanPoint& point) {
  return join(map_each(point, [](const auto& entry) { return entry.first + '=' + entry.second; }), " ");
}

std::string fill(std::string_view text, const ScanPoint& point) {
  std::string filled;
  while (!text.empty()) {
    const auto entry = placevariable_at(text, point);
    filled += entry != point.end() ? entry->second : text.substr(0, 1);
    text.remove_prefix(entry != point.end() ? entry->first.size() + 2 : 1);
  }
  return filled;
}

std::vector<std::string> fill(std::vector<std::string> words, const ScanPoint& point) {
  for (std::string& word : words) word = fill(word, point);
  return words;
}

Command fill_script(std::string_view script, const ScanPoint& point) {
  // A value that needs quoting travels in a variable. So even where the quotes are misjudged, as they may be in a
  // here-document, the shell never reads it as code.
  EnvironmentChanges values;
  std::string filled;
  char open = 0;
  while (!script.empty()) {
    if (const auto entry = placevariable_at(script, point); entry != point.end()) {
      const auto& [name, value] = *entry;
      if (shell_quote(value) == value) {
        filled += value;
      } else {
        const std::string variable = fmt::format("NAGLE_SCAN_{}", entry - point.begin());
        values[variable] = value;
        filled += reference_to(variable, open);
      }
      script.remove_prefix(name.size() + 2);
      continue;
    }
    const char letter = script.front();
    if (letter == open) {
      open = 0;
    } else if (open == 0 && (letter == '\'' || letter == '"')) {
      open = letter;
    }
    const std::string_view piece = script.substr(0, letter == '\\' && open != '\'' ? 2 : 1);
    filled += piece;
    script.remove_prefix(piece.size());
  }
  Command command = Command::shell(filled);
  command.environment = std::move(values);
  return command;
}

std::string Variant::label() const { return point.empty() ? policy : policy + ' ' + describe(point); }

std::vector<Variant> variants_of(const Plan& plan) {
  std::vector<ScanPoint> points{{}};
  for (const Scan& scan : plan.scans) {
    require_use(plan, scan);
    if (points.size() * scan.values.size() * plan.policies.size() > kMostVariants) {
      throw WrongCall(fmt::format("--scan: the scans and policies multiply to more than {} variants", kMostVariants));
    }
    std::vector<ScanPoint> longer;
    for (const ScanPoint& point : points) {
      for (const std::string& value : scan.values) longer.emplace_back(point).emplace_back(scan.name, value);
    }
    points = std::move(longer);
  }
  std::vector<Variant> variants;
  for (const ScanPoint& point : points) {
    const std::size_t baseline = variants.size();
    for (const std::string& policy : plan.policies) variants.push_back({fill(policy, point), point, baseline});
  }
  return variants;
}

std::vector<std::size_t> interleave(std::size_t variants, int rounds, std::uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<std::size_t> round(variants);
  std::iota(round.begin(), round.end(), 0);
  std::vector<std::size_t> order;
  for (int count = 0; count < rounds; ++count) {
    std::shuffle(round.begin(), round.end(), random);
    order.insert(order.end(), round.begin(), round.end());
  }
  return order;
}

}  // namespace nagle::measure
