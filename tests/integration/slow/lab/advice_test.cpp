// Every row of the table of programs: the summary gives its advice, and it can be followed. `bench/run advice` has the
// gains.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "remedy/remedy.hpp"
#include "support/shell.hpp"

namespace nagle {
void PrintTo(const ProgramRemedy& row, std::ostream* stream) {
  *stream << row.name;
}  // NOLINT(readability-identifier-naming)
}  // namespace nagle

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::Not;

double bytes_moved(const json& summary) {
  return summary.at("bytes_sent").get<double>() + summary.at("bytes_received").get<double>();
}

class Advised : public testing::TestWithParam<ProgramRemedy>, public Scratch {};

TEST_P(Advised, TheJobDoesTheSameWorkAndIsNotAdvisedAgain) {
  const Result result = sh(R"("$TRIALS" "$NAME")", {{"TRIALS", source_path("tests/programs/advice.sh")},
                                                    {"NAME", std::string(GetParam().name)}});
  ASSERT_EQ(result.status, 0) << result;
  const json found = json::parse(read("found.json"));
  const json advised = json::parse(read("advised.json"));
  const Remedy& remedy = GetParam().remedy;
  EXPECT_THAT(found["advice"], Contains(sentence_for(remedy))) << result;
  EXPECT_THAT(advised["advice"], Not(Contains(sentence_for(remedy)))) << result;

  // Some advice works by a means that the kernel counts, however fast the machine is.
  if (remedy.cause == Cause::link) {
    EXPECT_GE(bytes_moved(found), 1.5 * bytes_moved(advised)) << result;
  } else if (remedy.cause == Cause::cpu) {
    EXPECT_GE(bytes_moved(advised), 1.1 * bytes_moved(found)) << "it still compresses as much\n" << result;
  } else if (remedy.cause == Cause::loss) {
    EXPECT_GT(advised["connections"], found["connections"]) << result;
  }
}

INSTANTIATE_TEST_SUITE_P(Programs, Advised, testing::ValuesIn(program_remedies().begin(), program_remedies().end()),
                         [](const auto& row) { return std::string(row.param.name); });

}  // namespace
}  // namespace nagle::test
