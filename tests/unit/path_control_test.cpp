// `auto`'s choice of congestion control and its pacing ceiling, on a model. The lab's tests use the kernel's own TCP.
#include <gmock/gmock.h>

#include "model_path.hpp"

namespace nagle::test {
namespace {

using namespace std::chrono_literals;
using testing::IsEmpty;

/// A peer of which nothing is known yet.
struct Fresh {
  explicit Fresh(double loss, double queue, unsigned seed = 1) : path(verdicts, seed) {
    path.loss = loss;
    path.queue = queue;
  }
  Verdicts verdicts;
  ModelPath path;
};

std::ptrdiff_t count(const ModelPath& path, Key key) { return std::ranges::count(path.decisions, key, &Decision::key); }

TEST(PathControl, LeavesCubicAloneWhereItKeepsThePathFull) {
  Fresh deep(0, 500);
  EXPECT_GT(deep.path.run(60).own, 0.97);
  EXPECT_THAT(deep.path.decisions, IsEmpty());
}

TEST(PathControl, FillsAPathWithAnyLossOfItsOwnAndAnyQueue) {
  for (const double loss : {0.0006, 0.002, 0.01, 0.04}) {
    for (const double queue : {30, 170, 1000}) {
      double sum = 0;
      for (unsigned seed = 1; seed <= 10; ++seed) sum += Fresh(loss, queue, seed).path.run(20).own;
      EXPECT_GT(sum / 10, 0.8) << loss << ", queue " << queue;
    }
  }
}

TEST(PathControl, CorrectsAnEstimateOfThePathsLossThatHasBecomeTooLow) {
  Fresh scene(0, 20);
  scene.path.run(10);
  ASSERT_TRUE(scene.path.is_on_bbr());
  scene.path.loss = 0.02;
  scene.path.run(5);
  EXPECT_GT(scene.path.run(10).own, 0.85);
}

TEST(PathControl, LeavesANeighbourThreeQuartersOfWhatCubicWould) {
  for (const double queue : {15, 60, 500}) {
    double beside_cubic = 0;
    double beside_auto = 0;
    for (unsigned seed = 1; seed <= 10; ++seed) {
      for (const bool is_controlled : {false, true}) {
        Fresh scene(0, queue, seed);
        scene.path.has_neighbour = true;
        scene.path.is_controlled = is_controlled;
        (is_controlled ? beside_auto : beside_cubic) += scene.path.run(60).neighbour;
      }
    }
    EXPECT_GT(beside_auto / beside_cubic, 0.75) << queue;
  }
}

TEST(PathControl, MakesRoomForANeighbourThatComesLater) {
  Fresh scene(0, 20);
  scene.path.run(20);
  ASSERT_TRUE(scene.path.is_on_bbr());
  scene.path.has_neighbour = true;
  EXPECT_GT(scene.path.run(60).neighbour, 0.3);
  scene.path.has_neighbour = false;
  scene.path.run(15);
  EXPECT_GT(scene.path.run(20).own, 0.85);
}

TEST(PathControl, ACeilingEndsWithTimeAlone) {
  Fresh scene(0, 20);
  while (scene.path.control.in_trial() || scene.path.control.ceiling() == kNoCeiling) scene.path.run(0.1);
  scene.path.sample.time += 30s;
  scene.path.take_sample();
  EXPECT_EQ(scene.path.sample.max_rate(), kUnlimited);
}

TEST(PathControl, ACeilingNeverKeepsABlockedWriterFromTheNextSampleForLong) {
  Fresh scene(0, 20);
  scene.path.sample.info.tcpi_notsent_bytes = 4'000'000;
  scene.path.run(10);
  scene.path.mbit = 0.5;
  scene.path.decisions.clear();
  scene.path.run(30);
  ASSERT_GT(count(scene.path, Key::max_rate), 0);
  for (const Decision& decision : scene.path.decisions) {
    if (decision.key == Key::max_rate && decision.value.number != kUnlimited) {
      EXPECT_GT(decision.value.number, 4'000'000 / 3 / 3) << "a third of the buffer leaves within three seconds";
    }
  }
}

TEST(PathControl, WithNoCeilingBbrStaysOnlyWhereItCausesNoLoss) {
  for (const auto& [loss, queue, stays] : {std::tuple{0.01, 500.0, true}, {0.002, 5.0, false}, {0.0, 20.0, false}}) {
    Fresh scene(loss, queue);
    scene.path.may_pace = false;
    scene.path.run(15);
    EXPECT_EQ(scene.path.is_on_bbr(), stays) << loss;
    EXPECT_EQ(count(scene.path, Key::max_rate), 0);
  }
}

TEST(PathControl, KeepsAProgramsOwnPacingRate) {
  Fresh scene(0.01, 20);
  scene.path.run(5);
  scene.path.sample.info.tcpi_max_pacing_rate = 9'000'001;
  scene.path.run(20);
  scene.path.abandon();
  EXPECT_EQ(scene.path.sample.max_rate(), 9'000'001);
}

TEST(PathControl, WhenItLeavesNoCeilingStaysAndBbrOnlyWhereItNeedsNone) {
  for (const auto& [loss, queue, stays] : {std::tuple{0.01, 500.0, true}, {0.002, 5.0, false}, {0.0, 20.0, false}}) {
    Fresh scene(loss, queue);
    while (!scene.path.is_on_bbr() || scene.path.control.in_trial()) scene.path.run(0.1);
    scene.path.abandon();
    EXPECT_EQ(scene.path.is_on_bbr(), stays) << loss;
    EXPECT_EQ(scene.path.sample.max_rate(), kUnlimited);
  }
}

TEST(PathControl, AsksAgainForBbrThatWasRefusedOnlyOnceLossIsProvenAndOnlyThatIsWorthAWarning) {
  for (const double loss : {0.0, 0.01}) {
    Fresh scene(loss, 20);
    scene.path.grants_bbr = false;
    scene.path.run(3);
    EXPECT_LE(scene.path.decisions.size(), 2U);
    EXPECT_EQ(std::ranges::count(scene.path.decisions, false, &Decision::is_optional), loss > 0 ? 1 : 0);
    EXPECT_EQ(count(scene.path, Key::max_rate), 0);
  }
}

TEST(PathControl, DoesNothingOnAShortPathWithNothingToSendOrUnderBbrAlready) {
  for (const auto change : {+[](ModelPath& path) { path.rtt = 0.001; },
                            +[](ModelPath& path) { path.sample.info.tcpi_notsent_bytes = 0; }}) {
    Fresh scene(0.01, 20);
    change(scene.path);
    scene.path.run(5);
    EXPECT_THAT(scene.path.decisions, IsEmpty());
  }
  Fresh scene(0.01, 20);
  scene.path.is_controlled = false;
  scene.path.run(2);
  scene.path.sample.congestion = CongestionName::of("bbr");
  scene.path.take_sample();
  EXPECT_THAT(scene.path.decisions, IsEmpty());
}

TEST(PathControl, ANewConnectionStartsWithTheCureOfItsOwnPeerWhileThatIsFresh) {
  Fresh first(0.01, 500);
  first.path.run(3);
  const auto starts_with_bbr = [&first](const Address& peer, Duration later) {
    ModelPath next(first.verdicts);
    next.sample.peer = peer;
    next.sample.time = first.path.sample.time + later;
    next.sample.info.tcpi_rtt = next.sample.info.tcpi_min_rtt = 40'000;
    next.take_sample();
    return next.is_on_bbr();
  };
  EXPECT_TRUE(starts_with_bbr(first.path.sample.peer, 1s));
  EXPECT_FALSE(starts_with_bbr(Address{{1}}, 1s));
  EXPECT_FALSE(starts_with_bbr(first.path.sample.peer, 2min));
}

TEST(PathControl, ALossInEachFirstWindowDoesNotWearTheSharedCeilingDown) {
  Fresh first(0, 20);
  while (first.path.control.in_trial() || first.path.control.ceiling() == kNoCeiling) first.path.run(0.1);
  const double level = first.verdicts.find(first.path.sample.peer, first.path.sample.time).value().ceiling.level();
  ModelPath next(first.verdicts);
  tcp_info& info = next.sample.info;
  next.sample.time = first.path.sample.time;
  info.tcpi_rtt = info.tcpi_min_rtt = 40'000;
  next.take_sample();
  ASSERT_TRUE(next.is_on_bbr());
  next.sample.time += 200ms;
  info.tcpi_busy_time = 200'000;
  info.tcpi_delivered = 60;
  info.tcpi_total_retrans = 5;
  next.take_sample();
  const PathVerdict verdict = first.verdicts.find(next.sample.peer, next.sample.time).value();
  EXPECT_EQ(verdict.time, next.sample.time);
  EXPECT_EQ(verdict.ceiling.level(), level);
}

TEST(PathControl, ChoosesBbrBeforeTheWriteThatEndsAPause) {
  Fresh scene(0, 500);
  scene.path.run(1);
  tcp_info& info = scene.path.sample.info;
  info.tcpi_notsent_bytes = info.tcpi_unacked = 0;
  info.tcpi_last_data_sent = 1500;
  scene.path.take_sample();
  EXPECT_FALSE(scene.path.is_on_bbr()) << "it may never write again";
  scene.path.sample.offered = 65'536;
  scene.path.take_sample();
  EXPECT_TRUE(scene.path.is_on_bbr());
}

TEST(Roots, AreExactEnough) {
  for (const double number : {1e-6, 0.3, 1.0, 27.0, 1e9}) {
    EXPECT_NEAR(root<2>(number) / std::sqrt(number), 1, 1e-4);
    EXPECT_NEAR(root<3>(number) / std::cbrt(number), 1, 1e-4);
  }
  EXPECT_EQ(root<2>(-1), 0);
}

}  // namespace
}  // namespace nagle::test
