#include "html/page.hpp"

namespace nagle::html {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --faint: #59636e; --rule: #dde1e6; --panel: #f5f7f9;
  --good: #12804a; --bad: #c8372d; --warn: #b7791f;
  --s1: #1f6fd0; --s2: #d9730d; --s3: #12804a; --s4: #9a4fd0; --s5: #c8377e; --s6: #0d8f9c; }
@media (prefers-color-scheme: dark) { :root { --page: #12161c; --ink: #e4e8ed; --faint: #9aa4b0; --rule: #2e3640;
  --panel: #1b212a; --good: #4cc585; --bad: #f47b70; --warn: #e0ad4f;
  --s1: #62a6f5; --s2: #f2a04d; --s3: #4cc585; --s4: #c295ee; --s5: #f07db4; --s6: #4cc7d3; } }
body { max-width: 1120px; margin: 2rem auto; padding: 0 1.25rem; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin: 0 0 1rem; }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; }
pre, .warning { background: var(--panel); padding: .6rem .9rem; border-radius: 6px; white-space: pre-wrap; }
pre, code { font: 13px/1.5 ui-monospace, monospace; }
code { background: var(--panel); padding: .1rem .3rem; border-radius: 4px; }
.warning { border-left: 3px solid var(--warn); }
.scroll, figure { overflow-x: auto; margin: 1rem 0; }
.scroll { width: max-content; min-width: 100%; max-width: calc(100vw - 2.5rem); position: relative; left: 50%;
  transform: translateX(-50%); }
table { border-collapse: collapse; width: 100%; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .4rem; border-bottom: 1px solid var(--rule); text-align: left; white-space: nowrap; }
th { color: var(--faint); font-weight: 600; white-space: normal; overflow-wrap: normal; vertical-align: bottom; }
tr:hover td { background: var(--panel); }
p { margin: .5rem 0; }
.r { text-align: right; }
.r + :not(.r) { padding-left: 1.5rem; }
figcaption, footer { color: var(--faint); font-size: 13px; }
footer { margin-top: 2rem; }
svg { display: block; width: 100%; min-width: 940px; font: 12px ui-monospace, monospace; fill: currentColor; }
svg .grid { stroke: var(--rule); }
svg .guide { stroke: var(--rule); stroke-dasharray: 1 3; }
svg .mark { stroke: currentColor; stroke-width: 2; fill: none; }
svg .dot { fill-opacity: .55; }
svg .band { fill: var(--rule); fill-opacity: .6; }
svg .part { stroke: var(--page); }
svg .inside { fill: var(--page); pointer-events: none; }
svg .dashed { stroke-dasharray: 6 4; } svg .dotted { stroke-dasharray: 2 3; }
svg .chained { stroke-dasharray: 9 3 2 3; }
.faint, .s0, .baseline, .same { color: var(--faint); }
.faster { color: var(--good); } .slower, .failed { color: var(--bad); } .unclear { color: var(--warn); }
.s1 { color: var(--s1); } .s2 { color: var(--s2); } .s3 { color: var(--s3); }
.s4 { color: var(--s4); } .s5 { color: var(--s5); } .s6 { color: var(--s6); }
)";

}  // namespace

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text, true)) {
    switch (letter) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      case '\'': escaped += "&#39;"; break;
      default: escaped += letter;
    }
  }
  return escaped;
}

Page& Page::element(std::string_view tag, std::string_view attributes, std::string_view text) {
  body_ += fmt::format("<{0}{1}>{2}</{0}>\n", tag, attributes, escape(text));
  return *this;
}

Page& Page::sentences(std::string_view attributes, std::string_view text) {
  body_ += fmt::format("<p{}>", attributes);
  for (;;) {
    const std::size_t open = text.find('`');
    const std::size_t close = open == text.npos ? open : text.find('`', open + 1);
    if (close == text.npos) break;
    body_ +=
        fmt::format("{}<code>{}</code>", escape(text.substr(0, open)), escape(text.substr(open + 1, close - open - 1)));
    text.remove_prefix(close + 1);
  }
  body_ += escape(text) + "</p>\n";
  return *this;
}

Page& Page::table(const Rows& rows, std::string_view alignment) {
  body_ += "<div class='scroll'><table>\n";
  for (const auto& row : rows) {
    body_ += "<tr>";
    for (std::size_t column = 0; column < row.size(); ++column) {
      const bool heading = &row == &rows.front();
      std::string style = alignment.at(column) == 'r' ? "r" : "";
      if (!heading && rows.front().at(column) == "verdict") style = escape(row[column]);
      element(heading ? "th" : "td", style.empty() ? "" : " class='" + style + '\'', row[column]);
    }
    body_ += "</tr>\n";
  }
  body_ += "</table></div>\n";
  return *this;
}

Page& Page::figure(const Plot& plot, std::string_view caption) {
  body_ += fmt::format("<figure>\n{}<figcaption>{}</figcaption></figure>\n", plot.markup, escape(caption));
  return *this;
}

std::string Page::render() const {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
{2}<footer>nagle {3}</footer>
</body>
</html>
)",
                     escape(title_), kStyle, body_, NAGLE_VERSION);
}

}  // namespace nagle::html
