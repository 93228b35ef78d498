// One self-contained page: no scripts, nothing fetched, light and dark.
#pragma once

#include <string>
#include <string_view>

#include "support/format.hpp"

namespace nagle::html {

/// Text that stays text in an element or a quoted attribute.
std::string escape(std::string_view text);

/// Markup from plots.hpp. It is a type of its own so that a user's text cannot be passed in its place.
struct Plot {
  std::string markup;
};

/// Every string that it takes is plain text.
class Page {
 public:
  explicit Page(std::string_view title) : title_(title) {}

  Page& heading(std::string_view text) { return element("h2", "", text); }
  Page& paragraph(std::string_view text) { return element("p", "", text); }
  /// In these two, `words in backquotes` are set as code.
  Page& prose(std::string_view text) { return sentences("", text); }
  Page& warning(std::string_view text) { return sentences(" class='warning'", text); }
  Page& code(std::string_view text) { return element("pre", "", text); }
  /// Takes what format_table takes. A column headed "verdict" is coloured.
  Page& table(const Rows& rows, std::string_view alignment);
  Page& figure(const Plot& plot, std::string_view caption);

  [[nodiscard]] std::string render() const;

 private:
  Page& element(std::string_view tag, std::string_view attributes, std::string_view text);
  Page& sentences(std::string_view attributes, std::string_view text);

  std::string title_;
  std::string body_;
};

}  // namespace nagle::html
