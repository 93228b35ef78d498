#include "html/plots.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "support/format.hpp"

namespace nagle::html {
namespace {

constexpr double kWidth = 1120;
constexpr double kRowHeight = 28;
constexpr double kLetterWidth = 7.3;
constexpr std::size_t kLongestLabel = 52;

struct Point {
  double x;
  double y;
};

/// `style` is a list of the page's classes.
class Canvas {
 public:
  void line(Point from, Point to, std::string_view style) {
    body_ += fmt::format("<path class='{}' d='M{:.1f} {:.1f}L{:.1f} {:.1f}'/>\n", style, from.x, from.y, to.x, to.y);
  }
  /// It points right if `direction` is 1, and left if it is -1.
  void arrowhead(Point tip, double direction, std::string_view style) {
    for (const double side : {-4.0, 4.0}) line(tip, {tip.x - 6 * direction, tip.y + side}, style);
  }
  void band(Point corner, Point opposite) {
    body_ += fmt::format("<path class='band' d='M{:.1f} {:.1f}H{:.1f}V{:.1f}H{:.1f}Z'/>\n", corner.x, corner.y,
                         opposite.x, opposite.y, corner.x);
  }
  void box(Point corner, Point opposite, std::string_view style, std::string_view tip) {
    body_ += fmt::format("<path class='{}' d='M{:.1f} {:.1f}H{:.1f}V{:.1f}H{:.1f}Z'><title>{}</title></path>\n", style,
                         corner.x, corner.y, opposite.x, opposite.y, corner.x, escape(tip));
  }
  void dot(Point at, std::string_view style, std::string_view tip) {
    body_ += fmt::format("<circle class='{}' cx='{:.1f}' cy='{:.1f}' r='4'><title>{}</title></circle>\n", style, at.x,
                         at.y, escape(tip));
  }
  void text(Point at, std::string_view anchor, std::string_view style, std::string_view words,
            std::size_t longest = kLongestLabel) {
    const std::string tip = words.size() > longest ? "<title>" + escape(words) + "</title>" : "";
    body_ += fmt::format("<text class='{}' x='{:.1f}' y='{:.1f}' text-anchor='{}'>{}{}</text>\n", style, at.x, at.y + 4,
                         anchor, escape(shortened(words, longest)), tip);
  }
  [[nodiscard]] Plot finish(double height) const {
    return {fmt::format("<svg role='img' viewBox='0 0 {:.0f} {:.0f}'>\n{}</svg>\n", kWidth, height, body_)};
  }

 private:
  std::string body_;
};

/// Maps values to a coordinate: the first tick to `start`, the last to `end`.
struct Axis {
  std::vector<double> ticks;
  double start;
  double end;
  bool logarithmic = false;

  [[nodiscard]] double place(double value) const {
    const auto scale = [this](double number) { return logarithmic ? std::log(number) : number; };
    const double offset = scale(std::clamp(value, ticks.front(), ticks.back())) - scale(ticks.front());
    return start + (end - start) * offset / (scale(ticks.back()) - scale(ticks.front()));
  }
};

/// Steps from 0 to `most` or just past it, which are round when multiplied by `scale`.
std::vector<double> round_steps(double most, double scale) {
  double step = std::pow(10, std::floor(std::log10(most * scale / 6))) / scale;
  for (const double factor : {2.0, 2.5, 2.0}) step *= most / step > 6 ? factor : 1;
  std::vector<double> ticks{0};
  while (ticks.back() < most) ticks.push_back(step * static_cast<double>(ticks.size()));
  return ticks;
}

/// "2.5 s" for "2.50 s"
std::string tick_label(double tick, const Format& format) {
  if (tick == 0) return "0";
  std::string label = format(tick);
  const std::size_t end = std::min(label.find_first_not_of("0123456789.,"), label.size());
  if (label.find('.') >= end) return label;
  const std::size_t last = label.find_last_not_of('0', end - 1);
  const std::size_t keep = label[last] == '.' ? last : last + 1;
  return label.erase(keep, end - keep);
}

/// Ticks that are round as `format` prints them. A rate is kept in bytes and printed in bits.
std::vector<double> linear_ticks(double most, const Format& format) {
  if (most <= 0) return {0, 1};
  return round_steps(most, format(1e6) == format_rate(1e6) ? 8 : 1);
}

/// Round ratios on both sides of 1, as far as is needed to take in `least` and `most`.
std::vector<double> ratio_ticks(double least, double most) {
  const std::vector<double> fine{1.1, 1.25, 1.5, 2};
  const std::vector<double> coarse{2, 5, 10, 20, 50, 100, 200, 500, 1000, 10'000};
  std::vector<double> ticks{1};
  for (const double factor : most <= 2 && least >= 0.5 ? fine : coarse) {
    if (ticks.back() < most) ticks.push_back(factor);
    if (ticks.front() > least) ticks.insert(ticks.begin(), 1 / factor);
  }
  return ticks;
}

double middle_of_row(std::size_t row) { return (static_cast<double>(row) + 0.5) * kRowHeight; }
double height_of(std::size_t rows) { return static_cast<double>(rows) * kRowHeight; }

double room_for_labels(const auto& rows) {
  std::size_t longest = 0;
  for (const auto& row : rows) longest = std::max(longest, std::min(row.label.size(), kLongestLabel));
  return static_cast<double>(longest) * kLetterWidth + 24;
}

void draw_frame(Canvas& canvas, const std::vector<Row>& rows, const Axis& axis, const Format& format) {
  for (const double tick : axis.ticks) {
    canvas.line({axis.place(tick), 0}, {axis.place(tick), height_of(rows.size())}, "grid");
    canvas.text({axis.place(tick), height_of(rows.size()) + 12}, "middle", "faint", tick_label(tick, format));
  }
  for (std::size_t row = 0; row < rows.size(); ++row) {
    canvas.line({axis.start, middle_of_row(row)}, {axis.end, middle_of_row(row)}, "guide");
    canvas.text({0, middle_of_row(row)}, "start", "", rows[row].label);
  }
}

}  // namespace

Plot plot_runs(const std::vector<Row>& rows, const Format& format) {
  double most = 0;
  for (const Row& row : rows) {
    for (const double value : row.values) most = std::max(most, value);
  }
  const Axis axis{linear_ticks(most, format), room_for_labels(rows), kWidth - 110};
  Canvas canvas;
  draw_frame(canvas, rows, axis, format);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const std::vector<double>& values = rows[row].values;
    const std::string colour(name_of(rows[row].comparison.verdict));
    const double y = middle_of_row(row);
    canvas.text({kWidth, y}, "end", colour, values.empty() ? "failed" : format(median(values)));
    if (values.empty()) continue;
    for (std::size_t run = 0; run < values.size(); ++run) {
      // Earlier runs stand higher, so that equal values do not hide one another.
      const double lift = 12 * ((static_cast<double>(run) + 0.5) / static_cast<double>(values.size()) - 0.5);
      canvas.dot({axis.place(values[run]), y + lift}, "dot " + colour,
                 fmt::format("run {}: {}", run + 1, format(values[run])));
    }
    const double x = axis.place(median(values));
    canvas.line({x, y - 11}, {x, y + 11}, "mark " + colour);
  }
  return canvas.finish(height_of(rows.size() + 1));
}

Plot plot_speedups(const std::vector<Row>& rows) {
  double least = 0.95;
  double most = 1.05;
  for (const Row& row : rows) {
    // A very wide interval runs off the plot, so as not to squeeze the others.
    const Speedup& speedup = row.comparison.speedup;
    least = std::min(least, speedup.has_interval() ? std::max(speedup.low, speedup.ratio / 4) : speedup.ratio);
    most = std::max(most, speedup.has_interval() ? std::min(speedup.high, speedup.ratio * 4) : speedup.ratio);
  }
  const Axis axis{ratio_ticks(least, most), room_for_labels(rows), kWidth - 240, true};
  Canvas canvas;
  canvas.band({axis.place(0.95), 0}, {axis.place(1.05), height_of(rows.size())});
  draw_frame(canvas, rows, axis, [](double tick) { return fmt::format("{:.3g}x", tick); });
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const auto& [speedup, verdict] = rows[row].comparison;
    const std::string colour(name_of(verdict));
    const double y = middle_of_row(row);
    const std::string words = format_speedup(speedup) + (rows[row].values.size() == 1 ? " in one run" : ' ' + colour);
    canvas.text({kWidth, y}, "end", colour, words);
    if (speedup.has_interval()) {
      canvas.line({axis.place(speedup.low), y}, {axis.place(speedup.high), y}, "mark " + colour);
      if (speedup.low < axis.ticks.front()) canvas.arrowhead({axis.start, y}, -1, "mark " + colour);
      if (speedup.high > axis.ticks.back()) canvas.arrowhead({axis.end, y}, 1, "mark " + colour);
    }
    canvas.dot({axis.place(speedup.ratio), y}, colour, words);
  }
  return canvas.finish(height_of(rows.size() + 1));
}

Plot plot_parts(const std::vector<Row>& rows, const std::vector<std::string_view>& names, const Format& format) {
  const auto sum_of = [](const Row& row) { return std::accumulate(row.values.begin(), row.values.end(), 0.0); };
  const auto colour_of = [](std::size_t part) { return fmt::format("part s{}", part); };
  const Axis axis{linear_ticks(std::ranges::max(map_each(rows, sum_of)), format), room_for_labels(rows), kWidth - 110};
  Canvas canvas;
  draw_frame(canvas, rows, axis, format);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const double y = middle_of_row(row);
    double start = 0;
    for (std::size_t part = 0; part < names.size(); ++part) {
      const double value = rows[row].values.at(part);
      const double left = axis.place(start);
      const double right = axis.place(start += value);
      if (right - left < 0.5) continue;
      const std::string words = fmt::format("{}: {}", names[part], format(value));
      canvas.box({left, y - 10}, {right, y + 10}, colour_of(part), words);
      // Colour alone does not tell the parts apart for everyone.
      if (right - left > static_cast<double>(words.size()) * kLetterWidth + 12)
        canvas.text({left + 6, y}, "start", "inside", words);
    }
    canvas.text({kWidth, y}, "end", "", format(start));
  }
  const double y = middle_of_row(rows.size() + 1);
  double x = axis.start;
  for (std::size_t part = 0; part < names.size(); ++part) {
    canvas.box({x, y - 6}, {x + 12, y + 6}, colour_of(part), names[part]);
    canvas.text({x + 18, y}, "start", "", names[part]);
    x += 42 + static_cast<double>(names[part].size()) * kLetterWidth;
  }
  return canvas.finish(height_of(rows.size() + 2));
}

Plot plot_scan(const std::vector<std::string>& steps, const std::vector<Series>& series, const Format& format) {
  double most = 0;
  for (const Series& line : series) {
    for (const std::optional<double>& value : line.values) most = std::max(most, value.value_or(0));
  }
  constexpr double kLeft = 100;
  const double right = kWidth - room_for_labels(series) - 20;
  const double step_width = (right - kLeft) / static_cast<double>(steps.size());
  const auto place_step = [&](std::size_t step) { return kLeft + step_width * (static_cast<double>(step) + 0.5); };
  const Axis axis{linear_ticks(most, format), 210, 10};

  Canvas canvas;
  for (const double tick : axis.ticks) {
    canvas.line({kLeft, axis.place(tick)}, {right, axis.place(tick)}, "grid");
    canvas.text({kLeft - 8, axis.place(tick)}, "end", "faint", tick_label(tick, format));
  }
  // Labels take turns on two lines, which gives each the width of two steps.
  const auto room = static_cast<std::size_t>(step_width / kLetterWidth);
  const bool crowded = std::ranges::any_of(steps, [room](const std::string& step) { return step.size() >= room; });
  for (std::size_t step = 0; step < steps.size(); ++step) {
    const double y = axis.start + (crowded && step % 2 == 1 ? 32 : 16);
    canvas.text({place_step(step), y}, "middle", "", steps[step], std::max<std::size_t>(2 * room, 5) - 1);
  }
  for (std::size_t index = 0; index < series.size(); ++index) {
    constexpr std::array kPatterns{"", " dashed", " dotted", " chained"};
    const auto& [label, values, shade, pattern] = series[index];
    const std::string colour = fmt::format("s{}", shade == 0 ? 0 : (shade - 1) % 6 + 1);
    const std::string stroke = "mark " + colour + kPatterns.at(pattern % kPatterns.size());
    canvas.line({right + 14, middle_of_row(index)}, {right + 36, middle_of_row(index)}, stroke);
    canvas.text({right + 42, middle_of_row(index)}, "start", colour, label);
    std::optional<Point> previous;
    for (std::size_t step = 0; step < values.size(); ++step) {
      const std::optional<double>& value = values[step];
      const Point here{place_step(step), axis.place(value.value_or(0))};
      if (value && previous) canvas.line(*previous, here, stroke);
      if (value) canvas.dot(here, colour, fmt::format("{}, {}: {}", label, steps.at(step), format(*value)));
      previous = value ? std::optional(here) : std::nullopt;
    }
  }
  return canvas.finish(std::max(axis.start + 44, height_of(series.size())));
}

}  // namespace nagle::html
