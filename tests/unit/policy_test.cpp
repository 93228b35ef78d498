// The policy language: syntax, messages, matching, and how layers override one another.
#include "policy/policy.hpp"

#include <gmock/gmock.h>

#include <string>
#include <vector>

namespace nagle {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using Cases = std::vector<std::pair<std::string, std::string>>;

/// The settings that policy strings give, weakest first, or the error.
std::string of_strings(const std::vector<std::string>& layers) {
  Policy policy;
  for (const std::string& layer : layers) {
    if (const auto error = policy.add_string(layer, "-p")) return error->c_str();
  }
  return print_settings(policy.resolve({}).settings).c_str();
}

/// The settings that a file gives one connection, or the error.
std::string of_config(const std::string& text, const Subject& subject = {}) {
  Policy policy;
  if (const auto error = policy.add_config(text, "f")) return error->c_str();
  return print_settings(policy.resolve(subject).settings).c_str();
}

bool matches(const std::string& conditions, const Subject& subject) {
  const std::string result = of_config("off\n[match " + conditions + "]\nmark=1", subject);
  EXPECT_THAT(result, Not(StartsWith("f:")));
  return result == "mark=1";
}

Subject peer(const char* address) { return {.peer = Address::parse(address)}; }

TEST(Profiles, AreTheKeysThatTheReferenceGives) {
  EXPECT_EQ(of_strings({"off"}), "off");
  EXPECT_EQ(of_strings({"bulk"}), "nagle=on,tos=none");
  EXPECT_EQ(of_strings({"interactive"}), "nagle=off,notsent_lowat=16K,quickack=on");
  EXPECT_EQ(of_strings({"lossy"}), "tos=none,congestion=bbr");
  EXPECT_EQ(of_strings({"auto"}), "auto");
}

TEST(Profiles, BulkIsTheDefaultOnlyWhenNothingIsSaid) {
  EXPECT_EQ(of_strings({"", " , "}), "auto,tos=none");
  EXPECT_EQ(of_config("# nothing\n[match port=1]\nmark=1"), "auto,tos=none");
  EXPECT_EQ(of_strings({"sndbuf=1M"}), "sndbuf=1M");
  EXPECT_EQ(of_strings({"tos=keep"}), "tos=keep");
  EXPECT_EQ(of_strings({"bulk,sndbuf=1M"}), "nagle=on,tos=none,sndbuf=1M");
}

TEST(Profiles, ApplyBeforeTheKeysBesideThemWhereverTheyStand) {
  EXPECT_EQ(of_strings({"nagle=off,bulk"}), "nagle=off,tos=none");
  EXPECT_EQ(of_config("mark=1\nprofile=off"), "mark=1");
}

TEST(Profiles, ReplaceAnEarlierProfileButKeepKeysThatTheyDoNotName) {
  EXPECT_EQ(of_strings({"interactive,mark=7,tos=ef", "lossy"}), "tos=none,congestion=bbr,mark=7");
  EXPECT_EQ(of_strings({"auto", "bulk"}), "nagle=on,tos=none");
  EXPECT_EQ(of_strings({"bulk,congestion=keep", "auto"}), "auto,congestion=keep");
}

TEST(Profiles, OffClearsEverything) { EXPECT_EQ(of_strings({"auto,mark=7,coalesce=cork", "off"}), "off"); }

TEST(Policy, LaterOverridesEarlierKeyByKey) {
  EXPECT_EQ(of_strings({"mark=1,priority=2", "mark=3"}), "priority=2,mark=3");
  EXPECT_EQ(of_strings({"bulk", "nagle=keep"}), "nagle=keep,tos=none");
}

TEST(Policy, RemembersWhereEachSettingCameFrom) {
  Policy policy;
  ASSERT_FALSE(policy.add_config("mark=1\r\n\r\n[match direction=out]\r\nprofile=lossy\r\n", "f"));
  ASSERT_FALSE(policy.add_string("tos=ef", "-p"));
  const Resolution result = policy.resolve({});
  EXPECT_EQ(result.origins[index_of(Key::mark)].place.print().view(), "f:1");
  EXPECT_EQ(result.origins[index_of(Key::congestion)].place.print().view(), "f:4");
  EXPECT_EQ(result.origins[index_of(Key::congestion)].profile->name, "lossy");
  EXPECT_EQ(result.origins[index_of(Key::tos)].place.print().view(), "-p");
  EXPECT_EQ(result.origins[index_of(Key::tos)].profile, nullptr);
}

TEST(Policy, ReadsEachKindOfValue) {
  for (const auto& [text, printed] : Cases{{"NAGLE=Yes", "nagle=on"},
                                           {"tos=0x20", "tos=cs1"},
                                           {"tos=lowdelay", "tos=0x10"},
                                           {"tos=0", "tos=none"},
                                           {"rcvbuf=AUTO", "rcvbuf=auto"},
                                           {"congestion=BBR", "congestion=bbr"},
                                           {"congestion=my_own", "congestion=my_own"},
                                           {"max-rate=2MB/s", "max_rate=16Mbit"},
                                           {"keepalive=1min:10s:5", "keepalive=60s:10s:5"},
                                           {"keepalive=no", "keepalive=off"},
                                           {"coalesce=false", "coalesce=off"},
                                           {"quickack=off", "quickack=keep"},
                                           {"mark=0xffffffff", "mark=4294967295"},
                                           {"\"mss=1200 user_timeout=0\"", "mss=1200,user_timeout=0"}}) {
    EXPECT_EQ(of_strings({text}), printed);
  }
}

TEST(PolicyMessages, NameThePlaceTheCauseAndTheNearestWord) {
  EXPECT_EQ(of_strings({"sndbuff=1M"}), "-p: unknown key 'sndbuff'; did you mean 'sndbuf'?");
  for (const auto& [text, part] : Cases{{"losy", "unknown profile 'losy'; did you mean 'lossy'?"},
                                        {"\uff4f\uff46\uff46", "not ASCII"},
                                        {"max\u2013rate=1Mbit", "not ASCII; did you mean 'max_rate'?"},
                                        {"cong=bbr", "did you mean 'congestion'?"},
                                        {"congestion=cubci", "did you mean 'cubic'?"},
                                        {"congestion=off", "did you mean 'keep'?"},
                                        {"coalesce=crok", "did you mean 'cork'?"},
                                        {"cork", "did you mean 'coalesce=cork'?"},
                                        {"bbr", "did you mean 'congestion=bbr'?"},
                                        {"wireless", "use one of off, bulk, interactive, lossy, auto"},
                                        {"nodelay=1", "nagle=off sets TCP_NODELAY"},
                                        {"sndbuf=atuo", "did you mean 'auto'?"},
                                        {"sndbuf", "sndbuf needs a value"},
                                        {"sndbuf=", "sndbuf needs a value"},
                                        {"profile", "profile needs a value"},
                                        {"sndbuf=1,5M", "'1,5M' has a comma"},
                                        {"sndbuf=64.000", "could mark thousands"},
                                        {"sndbuf=4 MB", "no space before a unit"},
                                        {"mss=10", "out of range; use 88 to 32767"},
                                        {"mark=4294967296", "out of range"},
                                        {"tos=46", "DSCP 46, which is 0xb8"},
                                        {"keepalive=60", "has no unit"},
                                        {"keepalive=60s:1s:0", "count from 1 to 127"},
                                        {"user_timeout=1500us", "whole milliseconds"},
                                        {"port=22", "[match port=...]"},
                                        {"bulk,lossy", "two profiles, 'bulk' and 'lossy'"}}) {
    EXPECT_THAT(of_strings({text}), AllOf(StartsWith("-p: "), HasSubstr(part)));
  }
}

TEST(PolicyMessages, NeverSuggestTheOppositeOfWhatWasTyped) {
  for (const char* text : {"coalesce=on", "family=on"}) {
    EXPECT_THAT(of_strings({text}), AllOf(StartsWith("-p: "), Not(HasSubstr("did you mean"))));
  }
}

TEST(PolicyMessages, KeepAUsersTextHarmlessAndWhole) {
  EXPECT_THAT(of_strings({"\x1b[2J=1"}), HasSubstr("'\\x1b[2J'"));
  EXPECT_THAT(of_strings({std::string(99, 'x') + "\u00e9=1"}), HasSubstr("x...'"));
}

TEST(Config, GivesTheSameResultHoweverPeopleWriteIt) {
  const Subject subject{.host = "a.example.org", .peer = Address::parse("2001:db8::1"), .port = 22};
  for (const char* text : {
           "[match host=*.example.org address=2001:db8::/32]\nprofile = lossy\nnotsent_lowat = 4M\n",
           "[match host=*.example.org address=2001:db8::/32]\r\nprofile = lossy\r\nnotsent_lowat = 4M",
           "\ufeff[match port=22]\rprofile=lossy\r\ufeffnotsent_lowat=4M\r",
           "\t[ match\tport = 80, 22 ]\t\n\tprofile\tlossy\n\tnotsent_lowat\t=\t4mb\t\n",
           "[MATCH HOST=*.EXAMPLE.ORG.]\nPROFILE=LOSSY\nNOTSENT-LOWAT=4 MB\n",
           "[Match Host *.example.org Port 22]\nProfile lossy\nNotsent-Lowat 4 MiB\n",
           "[match host=\"*.example.org\" port='22']\nprofile = \"lossy\"\nnotsent_lowat '4 MB'\n",
           "; caf\u00e9\n[match port=22] # it's \u201cssh\u201d\nlossy; \xe9t\xe9\nnotsent_lowat=4M ; was mark=1\n",
           "[match address=[2001:db8::1]]\nprofile\u00a0=\u3000lossy\nnotsent_lowat = 4\u202fMB\n",
           "[match address=[2001:DB8::]/32]\nprofile=lossy#x\nnotsent_lowat=4194304\n",
       }) {
    EXPECT_EQ(of_config(text, subject), "tos=none,congestion=bbr,notsent_lowat=4M") << text;
  }
}

TEST(Config, RefusesWhatIsAmbiguousOrCouldNeverMatch) {
  for (const auto& [line, part] : Cases{{"sndbuf = 1,5M", "has a comma"},
                                        {"max_rate = 20", "has no unit"},
                                        {"coalesce_delay 5", "has no unit"},
                                        {"sndbuf = 99999999999999999999", "too large"},
                                        {"nagle=on tos=none", "more than one setting"},
                                        {"nagle=on; tos=none", "more than one setting"},
                                        {"lossy,max_rate=1Mbit", "more than one setting"},
                                        {"tos = \"none", "did you mean 'none'?"},
                                        {"mark=1\0"s, "NUL byte"},
                                        {"Match host=a", "stands in brackets"},
                                        {"Host a", "[match host=...]"},
                                        {"[mtach port=1]", "did you mean 'match'?"},
                                        {"[match port=1", "does not end with ']'"},
                                        {"[match prot=1]", "did you mean 'port'?"},
                                        {"[match port=22 8080]", "take commas"},
                                        {"[match port=1 port=2]", "given twice"},
                                        {"[match port=65536]", "from 1 to 65535"},
                                        {"[match host=]", "empty value"},
                                        {"[match host=!a]", "stray"},
                                        {"[match host=\u201ca\u201d]", "curly quotes"},
                                        {"[match host=\"a b\"]", "has a space"},
                                        {"[match host=a:22]", "has a port"},
                                        {"[match host=[::1]:22]", "has a port"},
                                        {"[match host=me@a]", "names a user"},
                                        {"[match host=10.0.0.0/8]", "address="},
                                        {"[match host=" + std::string(256, 'a') + "]", "longer than 255"},
                                        {"[match address=a.org]", "host="},
                                        {"[match address=10.0.0.0/33]", "prefix length"},
                                        {"[match program=/bin/ssh]", "name alone"},
                                        {"[match direction=up]", "neither 'in' nor 'out'"}}) {
    EXPECT_THAT(of_config("# first\r\n" + line + "\n"), AllOf(StartsWith("f:2: "), HasSubstr(part))) << line;
  }
}

TEST(Config, RefusesUtf16WithOrWithoutAMark) {
  for (const std::string& text : {"\xff\xfem\0"s, "\xfe\xff\0m"s, "m\0a\0"s, "\0m\0a"s}) {
    EXPECT_THAT(of_config(text), StartsWith("f:1: the file is UTF-16"));
  }
}

TEST(Config, TakesAllUpToItsLimitsAndRefusesMore) {
  std::string text = "mark=1\n#";
  text.resize(kMostConfigBytes, 'x');
  EXPECT_EQ(of_config(text), "mark=1");
  EXPECT_THAT(of_config(text + 'x'), HasSubstr("larger than 1 MiB"));

  text.clear();
  for (std::size_t port = 1; port <= kMostSections; ++port) {
    text += "[match port=" + std::to_string(port) + "]\nmark=" + std::to_string(port) + '\n';
  }
  EXPECT_EQ(of_config(text, {.port = 10'000}), "mark=10000");
  EXPECT_EQ(of_config(text + "[match port=1]"), "f:20001: more than 10000 sections");
}

TEST(Match, NeedsEveryConditionAndAnyValueOfEach) {
  const Subject ssh{.program = "ssh", .host = "a.example.org", .port = 22};
  EXPECT_TRUE(matches("program=scp,ssh host=*.example.org port=80,22 direction=out", ssh));
  EXPECT_FALSE(matches("program=scp host=*.example.org port=22", ssh));
  EXPECT_FALSE(matches("program=ssh host=example.org port=22", ssh));
  EXPECT_FALSE(matches("program=ssh host=*.example.org port=2", ssh));
  EXPECT_FALSE(matches("program=ssh direction=in", ssh));
}

TEST(Match, FailsOnWhatIsNotKnown) {
  for (const char* condition : {"program=*", "host=*", "address=0.0.0.0/0,::/0", "port=22"}) {
    EXPECT_FALSE(matches(condition, {})) << condition;
  }
}

TEST(Match, KnowsAProgramByItsFileAndByItsFirstArgument) {
  const Subject script{.program = "backup", .invoked_as = "python3"};
  EXPECT_TRUE(matches("program=backup", script));
  EXPECT_TRUE(matches("program=python[23]", script));
}

TEST(Match, WhatMatchesSshdMatchesTheProgramsThatItHandsAConnectionTo) {
  for (const char* part : {"sshd-session", "sshd-auth"}) {
    for (const char* rule : {"program=sshd", "program=nginx,SSHD", "program=ssh?", "program=*d", "program=sshd-*"}) {
      EXPECT_TRUE(matches(rule, {.program = part})) << rule << ' ' << part;
    }
    EXPECT_FALSE(matches("program=ssh", {.program = part}));
    EXPECT_FALSE(matches("program=ssh[!d]", {.program = part}));
  }
  EXPECT_FALSE(matches("program=sshd", {.program = "sshd-keygen"}));
  EXPECT_FALSE(matches("program=sshd-session", {.program = "sshd"}));
  EXPECT_FALSE(matches("program=sshd-session", {.program = "sshd-auth"}));
}

TEST(Match, TakesEverySpellingOfAHost) {
  EXPECT_TRUE(matches("host=example.org", {.host = "Example.ORG."}));
  EXPECT_TRUE(matches("host=[2001:DB8:0:0::1]", {.host = "2001:db8::1"}));
}

TEST(Match, EndsANetworkAtItsPrefixAndKeepsTheFamiliesApart) {
  EXPECT_TRUE(matches("address=172.16.0.0/12", peer("172.31.255.255")));
  EXPECT_FALSE(matches("address=172.16.0.0/12", peer("172.32.0.0")));
  EXPECT_TRUE(matches("address=10.0.0.1", peer("::ffff:10.0.0.1")));
  EXPECT_FALSE(matches("address=10.0.0.1", peer("10.0.0.2")));
  EXPECT_TRUE(matches("address=fe80::/10", peer("febf::1")));
  EXPECT_FALSE(matches("address=::/0", peer("10.0.0.1")));
  EXPECT_FALSE(matches("address=0.0.0.0/0", peer("::1")));
}

}  // namespace
}  // namespace nagle
