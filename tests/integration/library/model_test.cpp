// Seeded random programs must look the same from outside with and without the library.
// NAGLE_MODEL_OPERATIONS sets how many steps are run under each policy, and NAGLE_MODEL_SEED the first seed.
#include <fmt/format.h>

#include <random>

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
    // A child or a stream ends buffering for good, so half of the programs have none.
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
    if (kind < 990) return "poll-briefly:1";
    if (kind < 994 || !may_share) return "nonblock:0 " + sending(pick({"dprintf", "dprintf-chk"}), 1 + below(100));
    if (kind < 996) return "dup-message close-other";
    return "nonblock:0 " + sending(pick({"fork", "_Fork", "clone", "vfork", "spawn", "stdio", "aio"}), 1 + below(100));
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
                                "interactive,coalesce=buffer", "coalesce=cork", "auto", "bulk",
                                "tos=none,congestion=reno"),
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

}  // namespace
}  // namespace nagle::test
