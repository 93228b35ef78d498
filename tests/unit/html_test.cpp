// The parts that the pages of `measure` and `tune` share.
#include <gmock/gmock.h>

#include "html/plots.hpp"

namespace nagle::html {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(Html, BackquotesBecomeCodeAndTheRestStaysText) {
  EXPECT_THAT(Page("title").prose("run `a <b>` or <i>`c").render(),
              HasSubstr("<p>run <code>a &lt;b&gt;</code> or &lt;i&gt;`c</p>"));
}

TEST(Html, TicksAreRoundInTheUnitThatIsPrinted) {
  EXPECT_THAT(plot_runs({{"rate", {27e6 / 8}, {}}}, format_rate).markup,
              AllOf(HasSubstr(">5 Mbit/s<"), HasSubstr(">30 Mbit/s<")));
  EXPECT_THAT(plot_runs({{"time", {1.9}, {}}}, format_seconds).markup,
              AllOf(HasSubstr(">500 ms<"), HasSubstr(">1.5 s<"), HasSubstr(">2 s<")));
}

}  // namespace
}  // namespace nagle::html
