// The driver that both owners share, on real sockets.
#include "drive/driver.hpp"

#include <gmock/gmock.h>

#include "drive/share_page.hpp"
#include "drive/steerer.hpp"
#include "support/descriptor.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct RecordedSocket final : DrivenSocket {
  int fd() override {
    ++loans;
    return is_out_of_reach ? -1 : socket.get();
  }
  Outcome set(const Option& option, const Value& value) override {
    calls.push_back(std::string(option.name) + '=' + print_value(option, value).c_str());
    return refusal != 0 ? Outcome{refusal, read(option)} : DrivenSocket::set(option, value);
  }
  [[nodiscard]] bool is_shared() const override { return shared; }
  void changed(const Option& option, const Value&, const Value&, std::string_view) override {
    changes.emplace_back(option.name);
  }
  void refused(Key key) override { refusals.push_back(key); }
  void warn(Key, FunctionRef<Message()> text) override { warnings.emplace_back(text().c_str()); }

  std::int64_t rate() { return read(option_of(Key::max_rate)).number; }
  void set_rate(int rate) { kernel::set_option(fd(), SOL_SOCKET, SO_MAX_PACING_RATE, rate); }

  Descriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
  int refusal = 0;
  int loans = 0;
  bool is_out_of_reach = false;
  bool shared = false;
  std::vector<Key> refusals;
  std::vector<std::string> calls;
  std::vector<std::string> changes;
  std::vector<std::string> warnings;
};

/// A send buffer that seems fixed and used up, and whose trial would gain nothing.
void run_buffer_trial(RecordedSocket& socket) {
  AutoController controller;
  Verdicts verdicts;
  Sample sample{.time = Time{1h}, .send_buffer = {131072, true}};
  sample.info.tcpi_rtt = sample.info.tcpi_min_rtt = 40'000;
  for (int round = 0; round < 100; ++round) {
    sample.time += 40ms;
    sample.info.tcpi_bytes_acked += 100'000;
    drive::adapt(socket, {.adaptive = true}, controller, sample, verdicts);
  }
  drive::abandon_trials(socket, {.adaptive = true}, controller);
}

TEST(Driver, NeitherReportsNorTakesBackATrialThatTheKernelRefused) {
  RecordedSocket socket;
  kernel::set_option(socket.fd(), SOL_SOCKET, SO_SNDBUF, 65536);
  socket.refusal = ENOPROTOOPT;
  run_buffer_trial(socket);
  EXPECT_THAT(socket.calls, ElementsAre("sndbuf=auto"));
  EXPECT_THAT(socket.changes, IsEmpty());
  EXPECT_THAT(socket.warnings, IsEmpty());
}

TEST(Driver, NeverLocksABufferThatOnlySeemedFixed) {
  RecordedSocket socket;
  run_buffer_trial(socket);
  EXPECT_THAT(socket.calls, testing::Not(testing::Contains("sndbuf=64K")));
}

TEST(Driver, DoublesAFullReceiveBufferAsItUnlocksItAndTakesBothBack) {
  if (!can_unlock_buffers()) GTEST_SKIP() << "this kernel lacks SO_BUF_LOCK";
  RecordedSocket socket;
  kernel::set_option(socket.fd(), SOL_SOCKET, SO_RCVBUF, 65536);
  AutoController controller;
  Verdicts verdicts;
  Sample sample{.time = Time{1h}, .receive_buffer = {131072, true}};
  sample.info.tcpi_rtt = sample.info.tcpi_min_rtt = 40'000;
  for (int round = 0; round < 4; ++round) {
    sample.time += 40ms;
    sample.info.tcpi_bytes_received += 60'000;
    drive::adapt(socket, {.adaptive = true}, controller, sample, verdicts);
  }
  EXPECT_EQ(socket.read(option_of(Key::rcvbuf)).number, kAutotune);
  EXPECT_EQ(kernel::get_option(socket.fd(), SOL_SOCKET, SO_RCVBUF), 262144);
  drive::abandon_trials(socket, {.adaptive = true}, controller);
  EXPECT_EQ(socket.read(option_of(Key::rcvbuf)).number, 65536);
}

TEST(Driver, WarnsOfARefusedKeyAndDoesNotCallItAChange) {
  RecordedSocket socket;
  drive::enforce(socket, settings_of({{Key::congestion, Value::named("absent")}}), option_of(Key::congestion));
  EXPECT_THAT(socket.changes, IsEmpty());
  EXPECT_THAT(socket.warnings, ElementsAre(HasSubstr("congestion=absent is refused")));
}

TEST(Throttle, KeepsAProgramsLowerRateWhateverItsDigits) {
  for (const int own : {100'000, 100'037, 100'041, 100'043}) {
    RecordedSocket socket;
    drive::Throttle throttle({}, kUnlimited, false);
    throttle.apply(socket, {.rate = 11e6});
    EXPECT_EQ(socket.rate(), 11'000'000);
    socket.set_rate(own);
    for (const auto& [ceiling, rate] : {std::pair{11e6, own}, {5e4, 50'000}, {kNoCeiling, own}}) {
      throttle.apply(socket, {.rate = ceiling});
      EXPECT_EQ(socket.rate(), rate);
    }
  }
}

TEST(Throttle, DoesNotTakeAnotherProcesssSteeringForTheProgramsRate) {
  RecordedSocket socket;
  socket.shared = true;
  socket.set_rate(20'000);
  drive::Throttle heir({}, socket.rate(), true);
  heir.apply(socket, {.rate = 900'000});
  EXPECT_EQ(socket.rate(), 900'000);
  socket.set_rate(30'000);
  heir.apply(socket, {.rate = 900'000});
  EXPECT_EQ(socket.rate(), 900'000);
}

TEST(Throttle, LiftsTheCeilingThatAnotherDriverLeft) {
  RecordedSocket socket;
  socket.set_rate(20'000);
  drive::Throttle(Settings{}, socket.rate(), true).apply(socket, {});
  EXPECT_EQ(socket.rate(), kUnlimited);
}

TEST(Throttle, WhoeverTakesASteeredSocketOverKeepsMaxRate) {
  RecordedSocket socket;
  const Settings policy = settings_of({{Key::max_rate, Value::of(500'000)}});
  drive::Throttle(policy, socket.rate(), false).apply(socket, {.rate = 300'000});
  drive::Throttle(policy, socket.rate(), false).apply(socket, {.rate = 900'000});
  EXPECT_EQ(socket.rate(), 500'000);
}

TEST(Throttle, KnowsTheProgramsRateAfterALoanHasFailed) {
  RecordedSocket socket;
  socket.set_rate(500'000);
  drive::Throttle throttle({}, socket.rate(), false);
  throttle.apply(socket, {.rate = 100'000});
  socket.is_out_of_reach = true;
  throttle.apply(socket, {.rate = 200'000});
  socket.is_out_of_reach = false;
  throttle.apply(socket, {});
  EXPECT_EQ(socket.rate(), 500'000);
}

TEST(Steerer, AsksOnlyOnceForAWindowThatTheKernelRefuses) {
  const Settings policy = settings_of({{Key::download, Value::of(100'000)}});
  RecordedSocket socket;
  socket.socket = Descriptor(::socket(AF_INET, SOCK_DGRAM, 0));
  drive::Steerer steerer(policy, {policy, kUnlimited, false}, WindowClamp::works);
  Sample sample{.time = Time{1h}};
  sample.info.tcpi_rtt = 40'000;
  for (int step = 0; step < 3; ++step) {
    socket.loans = 0;
    sample.time += 40ms;
    sample.info.tcpi_bytes_received += 10'000;
    steerer.step(socket, policy, sample, {});
  }
  EXPECT_EQ(socket.loans, 0);
  EXPECT_THAT(socket.refusals, testing::Contains(Key::download));
}

TEST(Steerer, SetsNoClampWhereTheKernelCannotBeTrustedWithOne) {
  const Settings policy = settings_of({{Key::download, Value::of(100'000)}});
  const auto clamp_under = [&policy](WindowClamp clamp, RecordedSocket& socket) {
    Sample sample{.time = Time{1h}};
    sample.info.tcpi_rtt = 40'000;
    drive::Steerer steerer(policy, {policy, kUnlimited, false}, clamp);
    steerer.step(socket, policy, sample, {});
    steerer.leave(socket, policy);
    return kernel::get_option(socket.fd(), IPPROTO_TCP, TCP_WINDOW_CLAMP);
  };
  for (const WindowClamp clamp : {WindowClamp::hangs, WindowClamp::ignored, WindowClamp::unknown}) {
    RecordedSocket socket;
    EXPECT_EQ(clamp_under(clamp, socket), 0);
    EXPECT_THAT(socket.warnings, ElementsAre(HasSubstr("give upload= to the sender")));
  }
  RecordedSocket trusted;
  EXPECT_NE(clamp_under(WindowClamp::works, trusted), 0);
}

TEST(SharePage, GivesEachTotalItsShareUntilTheSupervisorFallsSilent) {
  SharePage page{};
  const Time start{1h};
  page.publish(3, Share{1000, 500}, start);
  page.publish(5, Share{2000, 500}, start);
  page.publish(7, std::nullopt, start);
  EXPECT_EQ(page.find(3, start + 2s).value_or(Share{}).busy, 1000);
  EXPECT_EQ(page.find(5, start + 2s).value_or(Share{}).busy, 2000);
  EXPECT_FALSE(page.find(7, start));
  EXPECT_FALSE(page.find(9, start));
  EXPECT_FALSE(page.find(3, start + 4s));
  EXPECT_FALSE(page.find(3, start + 30 * 24h));
}

TEST(SharePage, TellsFilesOfOneNameApartHoweverTheirPathsAreWritten) {
  const auto total_in = [](std::string_view path, std::string_view directory = {}) {
    Policy policy;
    EXPECT_FALSE(policy.add_config("upload = 8Mbit\n", path));
    return total_id(policy.resolve({}), Key::upload, directory);
  };
  EXPECT_NE(total_in("/etc/nagle.conf"), total_in("/home/ann/.config/nagle/nagle.conf"));
  EXPECT_EQ(total_in("/etc/nagle.conf"), total_in("./nagle.conf", "/etc"));
}

}  // namespace
}  // namespace nagle
