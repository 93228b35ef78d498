// The layers that `nagle attach` has laid over a job's policy, and the words for what a new one changes.
#pragma once

#include <string>
#include <vector>

#include "drive/job_page.hpp"

namespace nagle {

class Amendments {
 public:
  /// Adds policy strings, one to a line, as the strongest. An earlier one that they hide is dropped, so a job can be
  /// changed for ever. Throws WrongCall, and is then as it was.
  void add(std::string_view lines);

  [[nodiscard]] const std::vector<std::string>& layers() const { return layers_; }
  [[nodiscard]] ChangesText text() const;

 private:
  std::vector<std::string> layers_;
};

/// Sentences on each key that differs, and that an open connection will not get as `after` has it.
std::vector<std::string> explain_late_keys(const Settings& before, const Settings& after);

}  // namespace nagle
