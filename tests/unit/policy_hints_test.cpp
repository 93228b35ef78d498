// Policies as people type them, in the spellings of other tools.
#include <gmock/gmock.h>

#include <string>

#include "policy/policy.hpp"

namespace nagle {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

/// The settings, or the error.
std::string answer_to(const std::string& line) {
  Policy policy;
  const auto error = policy.add_config(line, "f");
  return error ? error->c_str() : print_settings(policy.resolve({}).settings).c_str();
}

TEST(Hints, OfferTheUsersOwnNumberInSpellingsThatAreTaken) {
  for (const auto& [text, offer] : {std::pair<std::string, std::string>{"max_rate=500K", "500kbit or 500kB/s"},
                                    {"max_rate=5Mbps", "5Mbit or 5MB/s"},
                                    {"max_rate=1.5m", "1.5Mbit or 1.5MB/s"},
                                    {"max_rate=5000", "5000kbit or 5000kB/s"},
                                    {"upload=1,5Mbit", "1.5Mbit"},
                                    {"download=2 megabytes/sec", "2MB/s"},
                                    {"keepalive=180:60:20", "180s:60s:20"},
                                    {"keepalive=2 minutes", "2min"},
                                    {"user_timeout=30000", "30000ms"},
                                    {"user_timeout=30", "30s or 30ms"},
                                    {"connect_timeout=10", "10s"},
                                    {"connect_timeout=10 seconds", "10s"},
                                    {"max_delay=25", "25ms"},
                                    {"sndbuf=4 megabytes", "4M"}}) {
    EXPECT_THAT(answer_to(text), AllOf(StartsWith("f:1: "), EndsWith("; write " + offer)));
    const std::string key = text.substr(0, text.find('=') + 1);
    for (std::string_view rest = offer; !rest.empty(); take_until(rest, " ")) {
      EXPECT_THAT(answer_to(key + std::string(take_until(rest, " "))), StartsWith(key));
    }
  }
}

TEST(Hints, OfferNoSpellingThatWouldBeRefusedInTurn) {
  for (const char* text : {"keepalive=0:0:0", "keepalive=180:60:999", "keepalive=99999", "keepalive=500 msec",
                           "user_timeout=1500 usec", "max_delay=5 hours", "mss=4 megabytes", "max_rate=5furlongs"}) {
    EXPECT_THAT(answer_to(text), AllOf(StartsWith("f:1: "), Not(testing::ContainsRegex("; write [0-9]"))));
  }
}

TEST(Hints, OtherToolsWordsForNoLimitAreTaken) {
  for (const std::string key : {"max_rate=", "upload=", "download=", "connect_timeout="}) {
    for (const char* word : {"0", "unlimited", "off"}) EXPECT_EQ(answer_to(key + word), key + "none");
  }
  EXPECT_THAT(answer_to("max_delay=0"), HasSubstr("use 1ms to 10s, or none"));
}

TEST(Hints, KnowOtherToolsWords) {
  for (const auto& [text, part] : {std::pair{"bwlimit=5Mbit", "'upload'? That limits what is sent, and 'download'"},
                                   {"limit=5Mbit", "'upload'"},
                                   {"rate=5Mbit", "'upload'"},
                                   {"--limit-rate=500k", "'upload'"},
                                   {"limit-download=500", "mean 'download'"},
                                   {"maxrate=5Mbit", "'max_rate'"},
                                   {"bind=10.0.0.9", "'source'"},
                                   {"BindInterface wg0", "'interface'"},
                                   {"ConnectTimeout 5", "'connect_timeout'"},
                                   {"KEEPIDLE=180", "'keepalive'"},
                                   {"-4", "'prefer=ipv4'"},
                                   {"ledbat", "'background'"},
                                   {"congestion=ledbat", "'background'"},
                                   {"congestion=LEDBAT++", "'background'"}}) {
    EXPECT_THAT(answer_to(text), AllOf(StartsWith("f:1: "), HasSubstr(part), Not(HasSubstr("modprobe"))));
  }
}

TEST(Hints, MakeNoGuessWhereNothingIsNear) {
  for (const char* text :
       {"foo=1", "proxy=a", "compress=on", "fast", "tos=high", "coalesce=all", "[general]", "[match user=me]"}) {
    EXPECT_THAT(answer_to(text), AllOf(StartsWith("f:1: "), Not(HasSubstr("did you mean"))));
  }
}

}  // namespace
}  // namespace nagle
