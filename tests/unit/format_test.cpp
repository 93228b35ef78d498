#include "support/format.hpp"

#include <gmock/gmock.h>

#include "support/process.hpp"
#include "support/progress.hpp"

namespace nagle {
namespace {

TEST(Format, FiguresHaveThreeDigitsAndAUnit) {
  EXPECT_EQ(format_bytes(512), "512 B");
  EXPECT_EQ(format_bytes(8 << 20), "8.00 MiB");
  EXPECT_EQ(format_rate(3'387'500), "27.1 Mbit/s");
  EXPECT_EQ(format_time(std::chrono::microseconds(999'900)), "1.00 s");
  EXPECT_EQ(format_count(1'234'567), "1,234,567");
}

TEST(Format, ColumnsLineUpByCharactersNotBytes) {
  EXPECT_EQ(format_table({{"name", "n"}, {"é", "100"}}, "lr"), "name    n\né     100\n");
}

TEST(Format, TheShellReadsAQuotedWordBackUnchanged) {
  for (const std::string word : {"", "plain", "a b", "it's", "$HOME", "*", "a\nb", "~"}) {
    EXPECT_EQ(capture(Command::shell("printf '<%s>' " + shell_quote(word))).output, '<' + word + '>');
  }
}

TEST(Format, OnlyTheEndOfALongOutputIsQuoted) {
  std::string output;
  for (int line = 1; line <= 100; ++line) output += std::to_string(line) + "\r\n";
  EXPECT_THAT(with_output("failed", output),
              testing::AllOf(testing::StartsWith("failed:\n    ...\n    81\n"), testing::EndsWith("\n    100")));
  EXPECT_EQ(with_output("failed", "\n"), "failed");
}

TEST(Format, TheProgressLineNeverWraps) {
  EXPECT_EQ(progress_line(0.25, "run", 80), "[#####---------------] run");
  EXPECT_EQ(progress_line(1, std::string(200, 'x'), 40).size(), 39U);
}

}  // namespace
}  // namespace nagle
