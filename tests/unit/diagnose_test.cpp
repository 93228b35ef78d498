#include <gmock/gmock.h>

#include "diagnose/rules.hpp"
#include "monitor/borrow.hpp"
#include "support/remedies.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;
using rules::diagnose;
using rules::diagnose_download;
using test::policy_for;
using testing::HasSubstr;

/// One second of a cubic sender that always has more to send.
Evidence sending(std::uint32_t bytes, std::chrono::microseconds base_rtt, std::chrono::microseconds rtt) {
  Evidence evidence{.sample = {.congestion = CongestionName::of("cubic")}, .earlier = Sample{}, .period = 1s};
  tcp_info& info = evidence.sample.info;
  info.tcpi_bytes_acked = bytes;
  info.tcpi_snd_mss = 1448;
  info.tcpi_data_segs_out = bytes / 1448;
  info.tcpi_min_rtt = static_cast<std::uint32_t>(base_rtt.count());
  info.tcpi_rtt = evidence.earlier->info.tcpi_rtt = static_cast<std::uint32_t>(rtt.count());
  info.tcpi_notsent_bytes = evidence.earlier->info.tcpi_notsent_bytes = 100'000;
  info.tcpi_busy_time = 1'000'000;
  info.tcpi_options = TCPI_OPT_SACK;
  return evidence;
}

Evidence receiving(std::uint32_t bytes, std::chrono::microseconds base_rtt, std::chrono::microseconds rtt) {
  Evidence evidence = sending(0, base_rtt, base_rtt);
  evidence.sample.info.tcpi_bytes_received = bytes;
  evidence.sample.info.tcpi_data_segs_in = bytes / 1448;
  evidence.sample.info.tcpi_rcv_rtt = static_cast<std::uint32_t>(rtt.count());
  evidence.sample.info.tcpi_rcv_ssthresh = 3'000'000;
  return evidence;
}

TEST(Diagnose, LossWithoutAQueueCallsForBbr) {
  Evidence evidence = sending(450'000, 40ms, 42ms);
  evidence.sample.info.tcpi_total_retrans = 3;
  EXPECT_EQ(diagnose(evidence).cause, Cause::loss);
  EXPECT_EQ(policy_for(diagnose(evidence)), "congestion=bbr");
  EXPECT_THAT(explain(diagnose(evidence)), HasSubstr("0.97%"));
}

TEST(Diagnose, LossWithAQueueIsAFullLink) {
  Evidence evidence = sending(1'900'000, 20ms, 80ms);
  evidence.sample.info.tcpi_total_retrans = 10;
  EXPECT_EQ(diagnose(evidence).cause, Cause::link);
  EXPECT_EQ(policy_for(diagnose(evidence)), "");
}

TEST(Diagnose, AFullLinkUnderBulkMarkingIsWorthATryWithout) {
  Evidence evidence = sending(440'000, 4ms, 140ms);
  evidence.sample.tos = 0x20;
  EXPECT_EQ(policy_for(diagnose(evidence)), "tos=none");
  evidence.sample.tos = 0x48;
  EXPECT_EQ(policy_for(diagnose(evidence)), "");
}

TEST(Diagnose, BbrUnderLossWithoutSackBlamesSack) {
  Evidence evidence = sending(3'000'000, 40ms, 42ms);
  evidence.sample.congestion = CongestionName::of("bbr");
  evidence.sample.info.tcpi_total_retrans = 60;
  evidence.sample.info.tcpi_options = 0;
  EXPECT_EQ(diagnose(evidence).cause, Cause::sack);
}

TEST(Diagnose, OnlySshIsHeldBySshsWindow) {
  Evidence evidence = sending(19'000'000, 100ms, 101ms);
  evidence.sample.info.tcpi_notsent_bytes = 0;
  EXPECT_EQ(diagnose(evidence).cause, Cause::program);
  evidence.ssh = true;
  EXPECT_EQ(diagnose(evidence).cause, Cause::ssh_window);
}

TEST(Diagnose, TheSshWindowThatALoginShowedOutranksAGuess) {
  const auto cause_with = [](std::uint32_t bytes, double window) {
    Evidence evidence = sending(bytes, 40ms, 40ms);
    evidence.sample.info.tcpi_busy_time = 0;
    evidence.sample.info.tcpi_data_segs_in = 50;
    evidence.ssh = true;
    evidence.peer_window = window;
    return diagnose(evidence).cause;
  };
  EXPECT_EQ(cause_with(600'000, 0), Cause::ssh_window);
  EXPECT_EQ(cause_with(600'000, kSshWindow), Cause::program);
  EXPECT_EQ(cause_with(6'000'000, 256 * 1024), Cause::ssh_window);
  EXPECT_EQ(cause_with(6'000'000, 1024 * 1024), Cause::program);
}

TEST(Diagnose, WaitingForACoreIsTheLimitOnlyWhileTheNetworkHasRoom) {
  Evidence evidence = sending(2'000'000, 20ms, 80ms);
  evidence.cpu_share = 0.95;
  EXPECT_EQ(diagnose(evidence).cause, Cause::link);
  evidence.sample.info.tcpi_rtt = 21'000;
  evidence.sample.info.tcpi_notsent_bytes = 0;
  EXPECT_EQ(diagnose(evidence).cause, Cause::cpu);
}

TEST(Diagnose, ATransfersFirstAndLastPeriodsAreNotTheProgramsFault) {
  const auto cause_of = [](std::uint32_t unsent_before, std::uint32_t unsent_after) {
    Evidence evidence = sending(4'000'000, 40ms, 42ms);
    if (evidence.earlier) evidence.earlier->info.tcpi_notsent_bytes = unsent_before;
    evidence.sample.info.tcpi_notsent_bytes = unsent_after;
    return diagnose(evidence).cause;
  };
  EXPECT_EQ(cause_of(0, 3'000'000), Cause::link);
  EXPECT_EQ(cause_of(3'000'000, 0), Cause::link);
  EXPECT_EQ(cause_of(0, 500'000), Cause::program) << "one of many bursts";
}

TEST(Diagnose, AFixedSendBufferCallsForAutotuning) {
  Evidence evidence = sending(700'000, 100ms, 101ms);
  evidence.sample.info.tcpi_sndbuf_limited = 900'000;
  evidence.sample.send_buffer.fixed = true;
  EXPECT_EQ(diagnose(evidence).cause, Cause::buffer);
  EXPECT_EQ(policy_for(diagnose(evidence)), "sndbuf=auto");
}

TEST(Diagnose, SeesAFullSendBufferThatTheKernelDoesNotCount) {
  Evidence evidence = sending(2'500'000, 40ms, 47ms);
  evidence.sample.info.tcpi_notsent_bytes = 0;
  evidence.sample.send_buffer.size = 65'536;
  EXPECT_EQ(diagnose(evidence).cause, Cause::buffer);
  evidence.sample.send_buffer.size = 400'000;
  EXPECT_EQ(diagnose(evidence).cause, Cause::program);
}

TEST(Diagnose, AProgramsStartDoesNotHideAFullSendBufferInAWholeRun) {
  Evidence evidence = sending(1'200'000, 40ms, 42ms);
  evidence.sample.send_buffer.size = 65'536;
  evidence.earlier.reset();
  evidence.period = 1500ms;
  EXPECT_EQ(diagnose(evidence).cause, Cause::buffer);
}

TEST(Diagnose, BlamesLossInADownloadOnlyIfTheSenderSlowsDownForIt) {
  const auto cause_of = [](std::uint64_t bytes_per_second, std::uint32_t percent_out_of_order) {
    Evidence evidence{.period = 1s};
    tcp_info& info = evidence.sample.info;
    info.tcpi_rtt = info.tcpi_min_rtt = 40'000;
    info.tcpi_rcv_mss = 1448;
    info.tcpi_bytes_received = bytes_per_second;
    info.tcpi_data_segs_in = 100;
    info.tcpi_rcv_ooopack = percent_out_of_order;
    return diagnose_download(evidence).cause;
  };
  EXPECT_EQ(cause_of(400'000, 12), Cause::loss);
  EXPECT_EQ(cause_of(11'000'000, 90), Cause::link);
}

TEST(Diagnose, TellsThePeersSmallBufferFromASlowPeer) {
  Evidence evidence = sending(640'000, 100ms, 101ms);
  evidence.sample.info.tcpi_rwnd_limited = 900'000;
  evidence.sample.info.tcpi_snd_wnd = 65'535;
  EXPECT_EQ(diagnose(evidence).cause, Cause::buffer);
  EXPECT_TRUE(diagnose(evidence).far_end);
  evidence.sample.info.tcpi_snd_wnd = 0;
  EXPECT_EQ(diagnose(evidence).cause, Cause::receiver);
}

TEST(Diagnose, NamesTheSocketsOwnCeiling) {
  Evidence evidence = sending(2'400'000, 20ms, 21ms);
  evidence.sample.info.tcpi_max_pacing_rate = 2'500'000;
  EXPECT_EQ(diagnose(evidence).cause, Cause::max_rate);
}

TEST(Diagnose, NamesTheCeilingAndNotTheRateJustAfterItWasSet) {
  Evidence evidence = sending(1'300'000, 20ms, 21ms);
  evidence.sample.info.tcpi_max_pacing_rate = 625'000;
  EXPECT_THAT(explain(diagnose(evidence)), HasSubstr("is 5.00 Mbit/s"));
}

TEST(Diagnose, NeverGivesAWholeRunsAverageAsTheRateOfALimit) {
  for (const Cause cause : {Cause::cpu, Cause::buffer, Cause::receiver, Cause::marking, Cause::packets, Cause::link}) {
    const Diagnosis figures{.cause = cause, .rate = 1e6, .base_rtt = 20ms};
    EXPECT_THAT(explain(figures), HasSubstr("8.00 Mbit/s"));
    EXPECT_THAT(explain_without_rate(figures), testing::Not(HasSubstr("bit/s")));
  }
}

TEST(Diagnose, SaysNothingOfAnIdleConnectionOrAnEmptyPeriod) {
  Evidence evidence = sending(100, 20ms, 21ms);
  evidence.sample.info.tcpi_notsent_bytes = 0;
  EXPECT_EQ(diagnose(evidence).cause, Cause::idle);
  EXPECT_EQ(diagnose({}).cause, Cause::idle);
  EXPECT_EQ(diagnose_download({}).cause, Cause::idle);
}

TEST(Diagnose, CountsWhatArrivedBehindAHole) {
  Evidence evidence = sending(100'000, 20ms, 80ms);
  evidence.sample.info.tcpi_sacked = 100;
  EXPECT_EQ(diagnose(evidence).rate, 244'800);
}

TEST(DiagnoseDownload, DisorderIsLossOnlyWithoutAQueue) {
  Evidence evidence = receiving(450'000, 40ms, 41ms);
  evidence.sample.info.tcpi_rcv_ooopack = 50;
  EXPECT_EQ(diagnose_download(evidence).cause, Cause::loss);
  EXPECT_TRUE(diagnose_download(evidence).far_end);
  evidence.sample.info.tcpi_rcv_rtt = 110'000;
  EXPECT_EQ(diagnose_download(evidence).cause, Cause::link);
}

TEST(DiagnoseDownload, AWindowThatIsUsedUpIsOurBuffer) {
  Evidence evidence = receiving(620'000, 100ms, 101ms);
  EXPECT_EQ(diagnose_download(evidence).cause, Cause::sender);
  evidence.sample.info.tcpi_rcv_ssthresh = 65'535;
  EXPECT_EQ(diagnose_download(evidence).cause, Cause::buffer);
  EXPECT_FALSE(diagnose_download(evidence).far_end);
}

TEST(AttachRefusal, SaysWhatWouldWork) {
  EXPECT_THAT(explain_refusal({.error = ENOSYS}), HasSubstr("Linux 5.6"));
  EXPECT_THAT(explain_refusal({.error = EPERM, .other_user = true}), HasSubstr("another user"));
  EXPECT_THAT(explain_refusal({.error = EPERM, .ptrace_scope = 1}), HasSubstr("kernel.yama.ptrace_scope=0"));
  EXPECT_THAT(explain_refusal({.error = EPERM, .root = true}), HasSubstr("CAP_SYS_PTRACE"));
  EXPECT_THAT(explain_refusal({.error = EPERM, .root = true, .ptrace_scope = 3}), HasSubstr("`nagle CMD`"));
  EXPECT_THAT(explain_refusal({.error = EPERM, .ptrace_scope = 1, .filtered = true}),
              HasSubstr("--cap-add SYS_PTRACE"));
}

}  // namespace
}  // namespace nagle
