// Runs real programs under a policy, inside a lab, whose network is theirs alone.
#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <future>

#include "support/shell.hpp"

namespace nagle::test {

class UnderPolicy : public testing::TestWithParam<const char*> {
 protected:
  /// In the script, `under CMD` runs CMD with the library, `await PORT` waits for a listener, `logged PATTERN` checks
  /// the library's log, and `data` is a file of random bytes. Any command that fails, fails the test.
  ///
  /// The log changes the library's paths, so the script runs with it and without it, in two labs at once. The first run
  /// fails if the library met no connection, and the second if `under` does not load the library.
  void expect_success(const std::string& script) const {
    scratch_.write("script", R"sh(
      set -eo pipefail
      trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
      under() { LD_PRELOAD=$LIBNAGLE "$@"; }
      await() { until [[ $(ss -Hltn "sport = $1") ]]; do sleep 0.02; done; }
      logged() { [[ ! $NAGLE_LOG ]] || grep -q "$1" "$NAGLE_LOG"; }
      head -c 2M /dev/urandom >data
      if [[ $1 == with-log ]]; then
        install -m 666 /dev/null log  # servers change user
        export NAGLE_LOG=$PWD/log
      fi
      under grep -q /libnagle.so /proc/self/maps
    )sh" + script + "\nlogged ': policy '");
    const Scratch second;
    std::filesystem::copy(scratch_.path(), second.path(), std::filesystem::copy_options::recursive);
    const EnvironmentChanges policy{{"NAGLE_POLICY", GetParam()}, {"NAGLE_CONFIG", "/dev/null"}};
    auto with_log =
        std::async(std::launch::async, [&] { return second.sh("nagle lab -- bash script with-log", policy); });
    expect_clean(scratch_.sh("nagle lab -- bash script", policy), "without the log");
    expect_clean(with_log.get(), "with the log");
  }

  Scratch scratch_;

 private:
  static void expect_clean(const Result& result, const char* run) {
    EXPECT_EQ(result.status, 0) << run << ": " << result;
    for (const char* complaint : {"libnagle:", "cannot be preloaded"}) {
      EXPECT_EQ(result.err.find(complaint), std::string::npos) << run << ": " << result;
    }
  }
};

inline const auto kPoliciesOfNote = testing::Values("coalesce=buffer", "coalesce=cork", "bulk", "auto", "");

inline std::string last_word(const testing::TestParamInfo<const char*>& policy) {
  const std::string text = policy.param;
  return text.empty() ? "default" : text.substr(text.find('=') + 1);
}

}  // namespace nagle::test
