// The rules that need many samples, on connections that are played step by step.
#include <gmock/gmock.h>

#include "diagnose/rules.hpp"
#include "monitor/history.hpp"
#include "summary/summary.hpp"
#include "support/remedies.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;
using rules::diagnose;
using rules::diagnose_download;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::uint32_t kMss = 1448;
constexpr auto kStep = 10ms;

/// Changes the sample for the step of that number.
using Play = std::function<void(std::uint32_t, Sample&)>;

/// A cubic connection over 40 ms that has not moved anything yet.
Connection fresh_connection() {
  Connection connection;
  Sample& sample = connection.last.sample;
  sample.time = Time{100s};
  sample.congestion = CongestionName::of("cubic");
  sample.send_buffer.size = sample.receive_buffer.size = 4'000'000;
  tcp_info& info = sample.info;
  info.tcpi_state = static_cast<std::uint8_t>(TcpState::established);
  info.tcpi_options = TCPI_OPT_SACK;
  info.tcpi_snd_mss = info.tcpi_rcv_mss = info.tcpi_advmss = kMss;
  info.tcpi_rtt = info.tcpi_min_rtt = info.tcpi_rcv_rtt = 40'000;
  info.tcpi_snd_cwnd = 10;
  info.tcpi_segs_in = 1;
  info.tcpi_snd_wnd = info.tcpi_rcv_ssthresh = 3'000'000;
  info.tcpi_max_pacing_rate = UINT64_MAX;
  connection.first = connection.last;
  return connection;
}

void advance(Connection& connection, std::uint32_t step, const Play& play) {
  Sample sample = connection.last.sample;
  sample.time += kStep;
  play(step, sample);
  connection.take(sample);
  connection.last_traffic = sample.time;
}

Evidence one_second(const Play& play) {
  Connection connection = fresh_connection();
  for (std::uint32_t step = 0; step < 100; ++step) advance(connection, step, play);
  return connection.evidence();
}

/// With a backlog, and ACKs that never pause.
void send(tcp_info& info, std::uint32_t segments, std::chrono::microseconds rtt) {
  info.tcpi_data_segs_out += segments;
  info.tcpi_bytes_acked = info.tcpi_bytes_sent += std::uint64_t{segments} * kMss;
  info.tcpi_rtt = static_cast<std::uint32_t>(rtt.count());
  info.tcpi_unacked = info.tcpi_snd_cwnd = segments * static_cast<std::uint32_t>(rtt / kStep);
  info.tcpi_notsent_bytes = 200'000;
  info.tcpi_busy_time += 10'000;
}

void receive(tcp_info& info, std::uint32_t bytes) {
  info.tcpi_data_segs_in += (bytes + kMss - 1) / kMss;
  info.tcpi_bytes_received += bytes;
}

/// One in ten segments comes out of order, and `stays` says whether samples ever meet a gap.
void disorder(std::uint32_t step, Sample& sample, bool stays) {
  sample.info.tcpi_rcv_ooopack = sample.info.tcpi_data_segs_in / 10;
  sample.has_gap = stays && step % 40 < 4;
}

TEST(DiagnoseTrace, ASmallWriteThatWaitsForADelayedAckIsAStall) {
  const auto exchanges = [](std::uint32_t held_bytes) {
    return diagnose(one_second([=](std::uint32_t step, Sample& sample) {
      tcp_info& info = sample.info;
      info.tcpi_min_rtt = 1000;
      info.tcpi_data_segs_in = step / 5;
      info.tcpi_segs_out = info.tcpi_data_segs_out = step / 5 * 2;
      info.tcpi_last_data_sent = info.tcpi_last_ack_recv = info.tcpi_last_data_recv = step % 5 * 10;
      info.tcpi_unacked = 1;
      info.tcpi_notsent_bytes = held_bytes;
    }));
  };
  EXPECT_EQ(limit_word(exchanges(80)), "stall");
  EXPECT_EQ(test::policy_for(exchanges(80)), "nagle=off");
  EXPECT_EQ(limit_word(exchanges(0)), "idle") << "the server takes its time";
}

TEST(DiagnoseTrace, AHandshakeIsUnreachableOnlyOnceItHasBeenRepeated) {
  const auto after = [](std::uint32_t repeats) {
    return limit_label(diagnose(one_second([=](std::uint32_t, Sample& sample) {
      sample.info.tcpi_state = static_cast<std::uint8_t>(TcpState::syn_sent);
      sample.info.tcpi_total_retrans = repeats;
    })));
  };
  EXPECT_EQ(after(1), "unreachable?");
  EXPECT_EQ(after(2), "unreachable");
}

TEST(DiagnoseTrace, TimeoutsAreTheMtuOnlyIfNoFullSegmentEverGotThrough) {
  const auto stuck = [](std::uint32_t acked, std::uint32_t resent_size, std::uint8_t timeouts) {
    return limit_label(diagnose(one_second([=](std::uint32_t, Sample& sample) {
      tcp_info& info = sample.info;
      info.tcpi_bytes_acked = acked;
      info.tcpi_delivered = 2 + acked / kMss;
      info.tcpi_total_retrans = info.tcpi_retransmits = info.tcpi_backoff = timeouts;
      info.tcpi_bytes_retrans = std::uint64_t{resent_size} * timeouts;
      info.tcpi_rto = 240'000U << timeouts;
      info.tcpi_last_ack_recv = info.tcpi_rto / 1000;
    })));
  };
  EXPECT_EQ(stuck(40, kMss, 3), "mtu");
  EXPECT_EQ(stuck(40, kMss, 2), "mtu?");
  EXPECT_EQ(stuck(1'000'000, kMss, 3), "dead-peer");
  EXPECT_EQ(stuck(40, 100, 3), "dead-peer");
}

TEST(DiagnoseTrace, AGapThatNoFullSegmentFillsIsTheMtu) {
  const auto gap = [](std::uint32_t largest, std::uint32_t waited_ms) {
    return limit_label(diagnose_download(one_second([=](std::uint32_t, Sample& sample) {
      sample.has_gap = true;
      sample.info.tcpi_rcv_ooopack = 1;
      sample.info.tcpi_bytes_received = sample.info.tcpi_rcv_mss = largest;
      sample.info.tcpi_last_data_recv = waited_ms;
    })));
  };
  EXPECT_EQ(gap(536, 2000), "mtu");
  EXPECT_EQ(gap(536, 900), "mtu?");
  EXPECT_EQ(gap(kMss, 2000), "idle");
}

TEST(DiagnoseTrace, ThinEvidenceGivesNoWordAndNoAdvice) {
  const Diagnosis slow_start = diagnose(one_second([](std::uint32_t, Sample& sample) { send(sample.info, 10, 40ms); }));
  EXPECT_EQ(limit_label(slow_start), "link?");
  EXPECT_EQ(limit_word(slow_start), "idle");
  EXPECT_THAT(explain(slow_start), HasSubstr("too thin"));
  EXPECT_THAT(remedies_for(slow_start), IsEmpty());
}

TEST(DiagnoseTrace, TheLossesOfAShortQueueAreAFullLink) {
  const auto with_round_trip = [](std::chrono::microseconds rtt) {
    return limit_word(diagnose(one_second([=](std::uint32_t step, Sample& sample) {
      send(sample.info, 10, rtt);
      sample.info.tcpi_total_retrans = step / 20;
    })));
  };
  EXPECT_EQ(with_round_trip(52ms), "link");
  EXPECT_EQ(with_round_trip(42ms), "loss");
}

TEST(DiagnoseTrace, TheDelayedAcksOfASlowReaderAreNoQueue) {
  const Diagnosis diagnosis = diagnose(one_second([](std::uint32_t step, Sample& sample) {
    send(sample.info, 2, 80ms);
    sample.info.tcpi_rwnd_limited += 10'000;
    sample.info.tcpi_snd_wnd = 30'000;
    sample.info.tcpi_last_ack_recv = step % 5 * 10;
  }));
  EXPECT_EQ(limit_word(diagnosis), "receiver");
}

TEST(DiagnoseTrace, AFullSendBufferIsTheLimitOnlyIfTheLinkRestsBetweenItsBursts) {
  const auto with_pauses_of = [](std::uint32_t steps) {
    return limit_word(diagnose(one_second([=](std::uint32_t step, Sample& sample) {
      send(sample.info, 20, 60ms);
      sample.info.tcpi_notsent_bytes = 0;
      sample.send_buffer.size = 100'000;
      sample.info.tcpi_last_ack_recv = step % steps * 10;
    })));
  };
  EXPECT_EQ(with_pauses_of(4), "buffer");
  EXPECT_EQ(with_pauses_of(1), "link");
}

TEST(DiagnoseTrace, ACeilingThatFollowsTheDelayIsTheLimitEvenAboveTheRate) {
  Evidence evidence = one_second([](std::uint32_t, Sample& sample) {
    send(sample.info, 10, 70ms);
    sample.info.tcpi_max_pacing_rate = 2'000'000;
  });
  evidence.steered = {.upload = 2'000'000};
  EXPECT_EQ(limit_word(diagnose(evidence)), "link") << "the link is slower than the limit";
  evidence.steered = {.max_delay = 30'000};
  EXPECT_EQ(limit_word(diagnose(evidence)), "max-rate");
}

TEST(DiagnoseTrace, DropbearIsKnownByHowOftenItRenewsItsWindow) {
  const auto with_replies = [](std::uint32_t every_steps) {
    Evidence evidence = one_second([=](std::uint32_t step, Sample& sample) {
      send(sample.info, 4, 41ms);
      sample.info.tcpi_notsent_bytes = 0;
      sample.info.tcpi_data_segs_in = step / every_steps;
    });
    evidence.ssh = true;
    return diagnose(evidence);
  };
  EXPECT_EQ(limit_word(with_replies(2)), "ssh-window");
  EXPECT_THAT(advice_for_next_run(with_replies(2)), HasSubstr("far end, start it with a larger one: `dropbear -W"));
  EXPECT_EQ(limit_word(with_replies(17)), "program");
}

TEST(DiagnoseTrace, SegmentsThatChangePlacesAreNoLoss) {
  const auto cause_of = [](std::uint32_t bytes, bool gaps_stay) {
    return limit_word(diagnose_download(one_second([=](std::uint32_t step, Sample& sample) {
      receive(sample.info, 3 * kMss + (step % 20 == 0 ? bytes : 0));
      sample.info.tcpi_last_data_recv = step % 2 * 10;
      disorder(step, sample, gaps_stay);
    })));
  };
  EXPECT_EQ(cause_of(0, true), "loss");
  EXPECT_EQ(cause_of(100, true), "loss");
  EXPECT_EQ(cause_of(100, false), "sender");
}

TEST(DiagnoseTrace, ASteadyDownloadThatIgnoresLossFillsTheLink) {
  const auto with_round_trip = [](std::uint32_t microseconds) {
    return limit_word(diagnose_download(one_second([=](std::uint32_t step, Sample& sample) {
      receive(sample.info, 30 * kMss);
      disorder(step, sample, true);
      sample.info.tcpi_rcv_rtt = microseconds;
    })));
  };
  EXPECT_EQ(with_round_trip(42'000), "link");
  EXPECT_EQ(with_round_trip(40'000), "loss") << "cubic is still slowing down";
}

TEST(DiagnoseTrace, ASegmentsOwnTimeOnASlowLinkIsNoQueue) {
  const auto with_echo = [](std::uint32_t echo_us) {
    return limit_label(diagnose_download(one_second([=](std::uint32_t step, Sample& sample) {
      if (step % 3 == 0) receive(sample.info, kMss);
      sample.info.tcpi_last_data_recv = step % 3 * 10;
      sample.info.tcpi_rtt = sample.info.tcpi_min_rtt = 240'000;
      sample.info.tcpi_rcv_rtt = echo_us;
      disorder(step, sample, true);
    })));
  };
  EXPECT_EQ(with_echo(258'000), "loss");
  EXPECT_EQ(with_echo(310'000), "link");
}

TEST(DiagnoseTrace, ASendersPausesAreNoQueueButThoseOfASharedLinkAre) {
  const auto with_bursts_of = [](std::uint32_t bytes) {
    return limit_word(diagnose_download(one_second([=](std::uint32_t step, Sample& sample) {
      if (step % 6 == 0) receive(sample.info, bytes);
      sample.info.tcpi_last_data_recv = step % 6 * 10;
      sample.info.tcpi_rcv_rtt = 90'000;
    })));
  };
  EXPECT_EQ(with_bursts_of(16384), "sender");
  EXPECT_EQ(with_bursts_of(11 * kMss), "link");
}

TEST(DiagnoseTrace, AClampedWindowIsNotASmallBuffer) {
  const auto with_buffer = [](std::uint32_t size) {
    return limit_word(diagnose_download(one_second([=](std::uint32_t, Sample& sample) {
      receive(sample.info, 5 * kMss);
      sample.info.tcpi_rcv_ssthresh = 30'000;
      sample.receive_buffer.size = size;
    })));
  };
  EXPECT_EQ(with_buffer(50'000), "buffer");
  EXPECT_EQ(with_buffer(500'000), "max-rate");
}

TEST(DiagnoseTogether, OnlyConnectionsThatRunAtOnceAddUpToALinksRate) {
  const Evidence one = one_second([](std::uint32_t, Sample& sample) { send(sample.info, 10, 240ms); });
  const Diagnosis shared = judge(std::vector{one, one, one, one}).back().sending;
  EXPECT_THAT(explain(shared), HasSubstr("46.3 Mbit/s, the total of 4 connections: a queue adds 200 ms"));
  EXPECT_THAT(advice_for_next_run(shared), HasSubstr("nagle -p background CMD"));

  Evidence later = one;
  later.sample.time += 1s;
  EXPECT_THAT(explain(judge(std::vector{one, later}).back().sending), HasSubstr("full at 11.6 Mbit/s:"));
}

/// What the summary makes of one connection that is played for so many seconds.
Totals totals_of(std::uint32_t seconds, const Steered& steered, const Play& play) {
  Connection connection = fresh_connection();
  connection.owner = Process{.pid = getpid(), .name = "send"};
  connection.steered = steered;
  Accountant accountant(connection.last.sample.time);
  for (std::uint32_t step = 0; step < seconds * 100; ++step) {
    advance(connection, step, play);
    accountant.read(connection);
  }
  accountant.ended(connection, std::span<const Change>{});
  return accountant.finish({connection.last.sample.time}, {});
}

TEST(RunLimit, IsTheOneUnderWhichMostBytesMoved) {
  const Totals totals = totals_of(6, {}, [](std::uint32_t step, Sample& sample) {
    if (step < 200) return send(sample.info, 50, 240ms);
    send(sample.info, 1, 40ms);
    sample.info.tcpi_notsent_bytes = 0;
  });
  EXPECT_EQ(limit_word(totals.judgement.limits.sending), "link");
}

TEST(RunLimit, IsAGuessIfItLastedForOnlyAFewRoundTrips) {
  const auto after = [](std::uint32_t steps) {
    const Totals totals = totals_of(3, {}, [=](std::uint32_t step, Sample& sample) {
      send(sample.info, step < steps ? 50 : 0, 240ms);
      if (step >= steps) sample.info.tcpi_notsent_bytes = 0;
    });
    return limit_label(totals.judgement.limits.sending);
  };
  EXPECT_EQ(after(50), "link?");
  EXPECT_EQ(after(200), "link");
}

TEST(RunLimit, IsAHangIfTheRunEndedInOne) {
  const Totals totals = totals_of(6, {}, [](std::uint32_t step, Sample& sample) {
    if (step < 400) return send(sample.info, 50, 240ms);
    sample.info.tcpi_probes = 3;
  });
  EXPECT_EQ(limit_word(totals.judgement.limits.sending), "dead-peer");
}

TEST(AutosCeiling, MeetsAFullLinkOnlyAfterAQueue) {
  const auto limit_after = [](std::chrono::microseconds first_rtt) {
    Connection connection = fresh_connection();
    connection.has_auto = true;
    for (std::uint32_t step = 0; step < 100; ++step) {
      if (step == 50) connection.first = connection.last;
      advance(connection, step, [first_rtt](std::uint32_t at, Sample& sample) {
        send(sample.info, 80, at < 10 ? first_rtt : 42ms);
        sample.congestion = CongestionName::of("bbr");
        sample.info.tcpi_pacing_rate = 12'000'000;
        if (at >= 20) sample.info.tcpi_max_pacing_rate = 12'000'000 + at * 1000;
      });
    }
    return limit_word(diagnose(connection.evidence()));
  };
  EXPECT_EQ(limit_after(90ms), "link");
  EXPECT_EQ(limit_after(42ms), "idle");
}

TEST(RunLimit, IsToldAsPastIfItWasLossAndBbrHasTakenOver) {
  RunSummary summary{.command = {"send"}, .elapsed = 10s, .totals = {}};
  summary.totals.connections = 1;
  summary.totals.judgement.limits.sending = rules::concluded({.loss = 0.01}, Cause::loss);
  EXPECT_THAT(summary_text(summary), HasSubstr("the sender takes that for congestion"));
  summary.totals.story = CongestionStory{.former = "cubic", .before = {}, .after = {}, .kept = true};
  EXPECT_THAT(summary_text(summary), HasSubstr("before the switch, while loss held cubic back"));
}

TEST(RunLimit, IsALowCeilingWhoseKeyIsListedAsAChange) {
  const Totals totals = totals_of(10, {.upload = 7500}, [](std::uint32_t step, Sample& sample) {
    send(sample.info, step % 20 == 0 ? 1 : 0, 40ms);
    sample.info.tcpi_max_pacing_rate = 7500;
  });
  const Json summary = summary_json({.command = {"send"}, .elapsed = 10s, .totals = totals});
  EXPECT_EQ(summary["limit"], "max-rate");
  EXPECT_EQ(summary["changes"], Json::parse(R"([{"key": "upload", "value": "60kbit", "connections": 1}])"));
}

}  // namespace
}  // namespace nagle
