#include "policy/values.hpp"

#include <gmock/gmock.h>

namespace nagle {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(Values, SizesCountInPowersOf1024) {
  EXPECT_EQ(parse_size("4096").value, 4096);
  EXPECT_EQ(parse_size("64K").value, 65536);
  EXPECT_EQ(parse_size("1.5M").value, 1572864);
  for (const char* text : {"4M", "4MiB", "4 MB", "4mb", "4096k"}) EXPECT_EQ(parse_size(text).value, 4194304) << text;
}

TEST(Values, RatesCountInPowersOf1000) {
  for (const char* text : {"20Mbit", "20mbit", "20 Mbit/s", "2.5MB/s", "20000kbit"}) {
    EXPECT_EQ(parse_rate(text).value, 2'500'000) << text;
  }
}

TEST(Values, RatesThatCouldBeBitsOrBytesAreRefused) {
  for (const char* text : {"20Mb/s", "20Mbps", "20mb/s", "20M", "20MB", "20MBps"}) {
    EXPECT_THAT(parse_rate(text).error, HasSubstr("bits or bytes")) << text;
  }
}

TEST(Values, DurationsTakeTheirUnit) {
  EXPECT_EQ(parse_duration("200us").value, 200us);
  EXPECT_EQ(parse_duration("0.5 MS").value, 500us);
  EXPECT_EQ(parse_duration("30s").value, 30s);
  EXPECT_EQ(parse_duration("2min").value, 120s);
}

TEST(Values, AmbiguousQuantitiesAreRefused) {
  EXPECT_THAT(parse_duration("30").error, HasSubstr("no unit"));
  EXPECT_THAT(parse_rate("1000").error, HasSubstr("no unit"));
  EXPECT_THAT(parse_size("1,5M").error, HasSubstr("comma"));
}

TEST(Values, OverflowIsAnErrorNotAWrap) {
  EXPECT_THAT(parse_size("99999999999G").error, HasSubstr("too large"));
  EXPECT_THAT(parse_size("99999999999999999999").error, HasSubstr("too large"));
  EXPECT_THAT(parse_number("0x10000000000000000").error, HasSubstr("too large"));
  EXPECT_THAT(parse_duration("9999999999999h").error, HasSubstr("too large"));
}

TEST(Values, NonsenseIsRefused) {
  for (const char* text : {"", ".", "M", "-1", "1.2.3K", "1.5", "4X", "0x"}) EXPECT_FALSE(parse_size(text)) << text;
  for (const char* text : {"", "-1", "-0", "0x", "0x-1", "1.0", "12a"}) EXPECT_FALSE(parse_number(text)) << text;
}

}  // namespace
}  // namespace nagle
