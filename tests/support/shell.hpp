// Running the built programs the way a user would.
#pragma once

#include <filesystem>
#include <string>

#include "support/environment.hpp"

namespace nagle::test {

/// In the build directory that made the tests, or in the one that NAGLE_TEST_BUILD names.
std::string build_path(const std::string& relative);
std::string source_path(const std::string& relative);
inline std::string library_path() { return build_path("lib/libnagle.so"); }

struct Result {
  int status;
  std::string out;
  std::string err;
};

/// Failed assertions print this: `EXPECT_EQ(result.status, 0) << result`.
std::ostream& operator<<(std::ostream& stream, const Result& result);

/// A directory that goes with its owner, and a shell that starts in it.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] std::string path(const std::string& relative = "") const { return root_ / relative; }
  /// Makes the directories on the way.
  void write(const std::string& relative, const std::string& text) const;
  [[nodiscard]] std::string read(const std::string& relative) const;

  /// Runs a bash script with the built `nagle` and the test programs on PATH, $LIBNAGLE set, HOME and TMPDIR in
  /// here, and none of the library's variables. What it leaves running is killed.
  [[nodiscard]] Result sh(const std::string& script, const EnvironmentChanges& environment = {}) const;

 private:
  std::filesystem::path root_;
};

}  // namespace nagle::test
