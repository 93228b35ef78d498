// scripts/check-includes.py, on small trees with known faults.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class IncludeCheck : public testing::Test, public Scratch {
 protected:
  IncludeCheck() {
    write("core/sys/clock.hpp", "#include <chrono>\n");
    write("preload/runtime/log.hpp", "#include \"sys/clock.hpp\"\n");
    write("harness/stats/median.hpp", "#include \"sys/clock.hpp\"\n");
    write("harness/html/page.hpp", "#include \"stats/median.hpp\"\n");
    write("harness/measure/plan.hpp", "#include \"html/page.hpp\"\n");
  }

  [[nodiscard]] Result check() const { return sh(source_path("scripts/check-includes.py") + " ."); }
};

TEST_F(IncludeCheck, PassesIncludesThatRunOneWay) { EXPECT_EQ(check().status, 0) << check(); }

TEST_F(IncludeCheck, NamesEachStepOfACircle) {
  write("harness/stats/median.cpp", "#include \"measure/plan.hpp\"\n");
  const Result result = check();
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, AllOf(HasSubstr("harness/stats/median.cpp includes harness/measure/plan.hpp"),
                                HasSubstr("harness/measure/plan.hpp includes harness/html/page.hpp"),
                                HasSubstr("harness/html/page.hpp includes harness/stats/median.hpp")));
}

TEST_F(IncludeCheck, RefusesCoreThatIncludesEitherProgramHoweverThePathIsSpelled) {
  for (const std::string header : {"runtime/log.hpp", "../../preload/runtime/log.hpp", "harness/html/page.hpp"}) {
    write("core/sys/clock.cpp", "#include \"" + header + "\"\n");
    const Result result = check();
    EXPECT_EQ(result.status, 1) << header;
    EXPECT_THAT(result.err, HasSubstr("core/ must not include"));
  }
}

}  // namespace
}  // namespace nagle::test
