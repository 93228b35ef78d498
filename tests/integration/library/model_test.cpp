// Seeded random programs must look the same from outside with and without the library.
// NAGLE_MODEL_OPERATIONS sets how many steps are run under each policy, and NAGLE_MODEL_SEED the first seed.
#include <fmt/format.h>

#include <random>
#include <thread>

#include "session.hpp"
#include "support/stream.hpp"

namespace nagle::test {
namespace {

using testing::Values;

unsigned long setting(const char* name, unsigned long fallback) {
  return variable(name).empty() ? fallback : std::stoul(std::string(variable(name)));
}

/// A program, and the model's account of what it sends.
class Program {
 public:
  Program(unsigned long seed, std::size_t steps) : random_(seed) {
    script = pick({"socket:4", "socket:6"}) + pick({" set:sndbuf:8192", " set:nodelay:1", ""}) + " connect:PORT ";
    // A child that keeps the socket, or a stream, ends buffering for good, so half of the programs have none.
    const bool shares = below(2) == 0;
    for (std::size_t step = 0; step < steps; ++step) script += next_step(shares && step > steps / 2) + ' ';
    peer_resets = below(4) == 0;
    script += peer_resets
                  ? "nonblock:0 poll-briefly:1 pause write-until-error:10 write:10"
                  : pick({"return", "exit", "_exit", "abort", "execl", "close killed", "shutdown write:1 killed"});
  }

  std::string script;
  std::size_t bytes = 0;
  bool peer_resets = false;

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  std::string pick(std::initializer_list<const char*> words) { return words.begin()[below(words.size())]; }

  std::string sending(const std::string& call, std::size_t size) {
    bytes += size;
    return fmt::format("{}:{}", call, size);
  }

  std::size_t any_size() { return below(20) == 0 ? below(below(10) == 0 ? 100'000 : 5000) : below(100); }

  std::string next_step(bool may_share) {
    const std::size_t kind = below(1000);
    if (kind < 780)
      return sending(pick({"write", "write", "send", "sendto", "writev", "sendmsg", "send-more"}), any_size());
    if (kind < 860)
      return sending(pick({"pwritev2", "sendmmsg", "syscall", "sendfile", "splice", "send-eor", "handler"}),
                     1 + any_size());
    if (kind < 870) return sending("thread", any_size());
    if (kind < 900)
      return pick({"dup", "dup-fcntl", "dup-syscall"}) + ' ' + sending("write", any_size()) +
             pick({" close-other", " close swap"});
    if (kind < 950)
      return pick(
          {"set:nodelay:0", "set:nodelay:1", "set:cork:1 get:cork set:cork:0", "get:cork", "nonblock:0", "nonblock:1"});
    if (kind < 985) return pick({"poll-writable", "poll-briefly:0", "sleep:50"});
    if (kind < 987) return "poll-briefly:1";
    // glibc's aio hangs in a child if the parent has used it.
    if (kind < 988 && script.find("aio") == std::string::npos)
      return "nonblock:0 " + sending("go-on-in-child", below(20)) + ":close";
    if (kind < 990) return pick({"close-in-child", "block-sigchld"});
    if (kind < 994 || !may_share) return "nonblock:0 " + sending(pick({"dprintf", "dprintf-chk"}), 1 + below(100));
    if (kind < 996) return "dup-message close-other";
    return "nonblock:0 " +
           sending(pick({"fork", "_Fork", "clone", "vfork", "spawn", "killed-child", "stdio", "aio"}), 1 + below(100));
  }

  std::mt19937_64 random_;
};

/// What the program said and how it ended; its bytes are checked on the way.
std::string outcome_of(const Program& program, const std::string& policy, Launch launch) {
  Session session(policy, program.script, std::move(launch));
  std::string lines;
  if (program.peer_resets) {
    EXPECT_TRUE(session.peer().receive(program.bytes));
    for (std::string line; !(line = session.line()).empty() && line != "paused";) lines += line + ' ';
    session.peer().reset();
    session.resume();
  }
  if (program.peer_resets) {
    EXPECT_EQ(session.peer().bytes(), stream_part(0, program.bytes));
  } else {
    EXPECT_TRUE(session.peer().got_stream(program.bytes));
  }
  return lines + testing::PrintToString(session.finish());
}

class Model : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Model,
                         Values("coalesce=buffer", kBuffer,
                                "bulk,coalesce=buffer,coalesce_size=300,coalesce_delay=30us",
                                "interactive,coalesce=buffer", "coalesce=cork", "auto", kNoPolicy, "bulk",
                                "tos=none,congestion=reno", kNagleIsEnough),
                         [](const auto& row) { return fmt::format("{}_{}", row.index, name_for(row.param)); });

TEST_P(Model, ARandomProgramSendsTheSameBytesAndMeetsTheSameErrors) {
  constexpr std::size_t kSteps = 1000;
  const unsigned long first = setting("NAGLE_MODEL_SEED", 1);
  const unsigned long programs = setting("NAGLE_MODEL_OPERATIONS", 12'000) / kSteps;
  for (unsigned long seed = first; seed < first + programs && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("NAGLE_MODEL_SEED={}", seed));
    const Program program(seed, kSteps);
    EXPECT_EQ(outcome_of(program, GetParam(), {}),
              outcome_of(program, "", {.environment = {{"LD_PRELOAD", std::nullopt}}}));
  }
}

/// Phases in which the program waits for both directions, and phases in which it only writes and blocks, against a peer
/// that talks first. In a phase of the second kind, the peer reads nothing until the program has written it all: that
/// is how two ends that write before they read behave, and it works only while the kernel's queue is left long.
void run_phases(const std::string& policy, unsigned long seed) {
  using namespace std::chrono_literals;
  struct Phase {
    bool duplex;
    std::size_t end;  ///< of the program's bytes
  };
  constexpr std::size_t kTalk = 40;
  std::mt19937_64 random(seed);
  std::vector<Phase> phases;
  // Tiny segments make loopback a slow path, on which a backlog is worth shortening.
  std::string script = "socket set:sndbuf:200000 set:mss:100 connect:PORT";
  if (random() % 2 == 0) script += " set:nodelay:1";
  for (std::size_t total = 0; phases.size() < 6;) {
    const bool duplex = phases.size() % 2 == 0;
    const std::size_t size = duplex ? 300'000 + random() % 200'000 : 60'000 + random() % 40'000;
    phases.push_back({duplex, total += size});
    const std::size_t killed = !duplex && random() % 3 == 0 ? random() % 500 : 0;
    if (killed != 0) script += fmt::format(" killed-child:{}", killed);
    const char* call = duplex ? "write-duplex" : std::array{"write", "writev", "sendfile"}[random() % 3];
    script += fmt::format(" nonblock:{:d} {}:{} nonblock:0 say:written read-up-to:{}", duplex, call, size - killed,
                          (kTalk + 1) * phases.size());
  }

  Session session(policy, script, {.receive_buffer = 8192});
  Peer& peer = session.peer();
  for (const auto [duplex, end] : phases) {
    const std::size_t start = peer.bytes().size();
    for (std::size_t word = 1; word <= kTalk; ++word) {
      peer.send("x");
      if (!duplex) continue;
      std::this_thread::sleep_for(1ms);
      ASSERT_TRUE(peer.receive(start + (end - start) * word / kTalk));
    }
    ASSERT_EQ(session.line(), "written");
    ASSERT_TRUE(peer.receive(end));
    peer.send("x");
  }
  EXPECT_TRUE(peer.got_stream(phases.back().end));
  EXPECT_TRUE(ended_saying(session));
}

class ModelOfPhases : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, ModelOfPhases, Values("off", "auto", kNoPolicy, "coalesce=buffer", "coalesce=cork"),
                         NameOfParameter{});

TEST_P(ModelOfPhases, NeitherEndWaitsForEver) {
  const unsigned long first = setting("NAGLE_MODEL_SEED", 1);
  const unsigned long programs = setting("NAGLE_MODEL_OPERATIONS", 12'000) / 3000;
  for (unsigned long seed = first; seed < first + programs && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("NAGLE_MODEL_SEED={}", seed));
    run_phases(GetParam(), seed);
  }
}

}  // namespace
}  // namespace nagle::test
