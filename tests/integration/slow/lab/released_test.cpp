// The parts of the released interface that need the lab. See tests/released/README.md.
#include "support/released.hpp"

namespace nagle::test {
namespace {

TEST(ReleasedInLab, LabTakesEveryPresetKeyAndFlag) {
  const Scratch scratch;
  for (const std::string link :
       {"lan", "dsl", "wifi", "wifi-qos", "lossy", "longfat",
        "rate=20Mbit,rtt=40ms,loss=1%,queue=200,packet_cost=100us,bulk_share=13%,sack=off,congestion=cubic,seed=7"}) {
    const Result result = scratch.sh("nagle lab --link " + link + " -- sh -c 'exit 7'");
    EXPECT_EQ(result.status, 7) << result;
  }
  EXPECT_EQ(scratch.sh("nagle lab --far 'touch far; exec socat TCP-LISTEN:9000 -' -- test -e far").status, 0);
  EXPECT_EQ(scratch.sh("nagle lab -- ./absent").status, 127);
}

TEST(ReleasedInLab, TuneTakesEveryFlagAndWritesEveryField) {
  const Scratch scratch;
  const Result result = scratch.sh(R"(NAGLE_CONFIG=$PWD/saved nagle lab --link wifi-qos -- \
    nagle tune --budget 40s --ssh 'ssh -o IPQoS=cs1' --save --json - --html page lab)");
  EXPECT_EQ(result.status, 0) << result;
  expect_released_fields("tune", result);
  EXPECT_NE(scratch.read("page"), "");
}

}  // namespace
}  // namespace nagle::test
