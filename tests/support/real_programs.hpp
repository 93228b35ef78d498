// Runs real programs under a policy, inside a lab, whose network is theirs alone.
#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/shell.hpp"

namespace nagle::test {

class UnderPolicy : public testing::TestWithParam<const char*> {
 protected:
  /// In the script, `under CMD` runs CMD with the library, `await PORT` waits for a listener, and `data` is a file of
  /// random bytes. Any command that fails, fails the test, and so does a run in which the library met no connection.
  void expect_success(const std::string& script) const {
    scratch_.write("script", R"sh(
      set -eo pipefail
      trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
      under() { NAGLE_LOG=$HOME/log LD_PRELOAD=$LIBNAGLE "$@"; }
      await() { until [[ $(ss -Hltn "sport = $1") ]]; do sleep 0.02; done; }
      head -c 2M /dev/urandom >data
      install -m 666 /dev/null log  # servers change user
    )sh" + script + "\ngrep -q ': policy ' ~/log");
    const Result result =
        scratch_.sh("nagle lab -- bash script", {{"NAGLE_POLICY", GetParam()}, {"NAGLE_CONFIG", "/dev/null"}});
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_EQ(result.err.find("libnagle:"), std::string::npos) << result;
  }

  Scratch scratch_;
};

inline const auto kPoliciesOfNote = testing::Values("coalesce=buffer", "coalesce=cork", "bulk", "auto", "");

inline std::string last_word(const testing::TestParamInfo<const char*>& policy) {
  const std::string text = policy.param;
  return text.empty() ? "default" : text.substr(text.find('=') + 1);
}

}  // namespace nagle::test
