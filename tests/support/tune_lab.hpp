// A lab in which `nagle tune` has an ssh config and a config file of its own.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {

class TuneInLab : public testing::Test {
 protected:
  /// $dot_ssh is the lab's throwaway ~/.ssh, which both ends share.
  [[nodiscard]] Result lab(const std::string& link, const std::string& script) const {
    scratch.write("script", "dot_ssh=$(getent passwd \"$EUID\" | head -n1 | cut -d: -f6)/.ssh\n" + script);
    return scratch.sh(fmt::format("XDG_CONFIG_HOME=$PWD/config nagle lab --link {} -- bash script", link));
  }

  void expect_refusal(const std::string& script, const testing::Matcher<std::string>& message) const {
    const Result result = lab("lan", script);
    EXPECT_EQ(result.status, 1) << result;
    EXPECT_THAT(result.err, message);
    EXPECT_EQ(result.out, "");
  }

  Scratch scratch;
};

}  // namespace nagle::test
