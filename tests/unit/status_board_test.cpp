#include <arpa/inet.h>
#include <gmock/gmock.h>

#include "status/board.hpp"
#include "support/format.hpp"

namespace nagle::status {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ContainsRegex;
using testing::Each;
using testing::HasSubstr;
using testing::Not;

Row row_of(const std::string& program, const char* peer, double bytes_per_second) {
  Row row;
  row.connection.owner = Process{.pid = 7, .name = program};
  std::array<std::uint8_t, 16> bytes{};
  const int family = std::string_view(peer).find(':') == std::string_view::npos ? AF_INET : AF_INET6;
  inet_pton(family, peer, bytes.data());
  row.connection.peer = {Address::from(family, bytes.data()), 22};
  row.limits.sending = {.cause = Cause::link, .rate = bytes_per_second, .base_rtt = 20ms, .rtt = 220ms};
  return row;
}

TEST(Board, AddsUpAProgramsConnectionsToOnePeerAndPlotsTheirRate) {
  Board board;
  for (const double rate : {0.0, 5e5, 1e6}) {
    board.add({{row_of("ssh", "192.0.2.1", rate), row_of("ssh", "192.0.2.1", rate), row_of("ssh", "192.0.2.2", 1e5)}});
  }
  const std::vector<std::string> lines = board.draw({}, "");
  EXPECT_THAT(lines.front(), HasSubstr("3 connections, in Mbit/s: 16.8 up, 0 down"));
  EXPECT_THAT(lines.at(3), ContainsRegex("^ssh +192.0.2.1 +2 +16.0 +0 +link +_=#$"));
  EXPECT_THAT(lines.at(4), ContainsRegex("^ssh +192.0.2.2 +1 +0.80 +0 +link +###$"));
}

TEST(Board, FitsAnyScreenAndSaysWhatIsLeftOut) {
  Snapshot snapshot;
  for (int number = 0; number < 50; ++number) {
    snapshot.rows.push_back(
        row_of(fmt::format("a-long-name-{}", number), "2001:db8:1111:2222:3333:4444:5555:6666", 5e9));
  }
  Board board;
  for (int second = 0; second < 70; ++second) board.add(snapshot);
  for (const Canvas canvas : {Canvas{80, 24}, {200, 60}, {40, 10}, {1, 1}, {80, 3}}) {
    const std::vector<std::string> lines = board.draw(canvas, "12:00:00");
    EXPECT_LE(lines.size(), canvas.lines);
    EXPECT_THAT(lines, Each(testing::SizeIs(testing::Le(canvas.columns))));
  }
  const std::vector<std::string> lines = board.draw({80, 24}, "");
  EXPECT_THAT(lines.at(3), ContainsRegex("link +#####"));
  EXPECT_THAT(lines, Contains(ContainsRegex("^\\.\\.\\. and [0-9]+ more$")));
}

TEST(Board, AProgramsNameCannotSteerTheTerminal) {
  Board board;
  board.add({{row_of("a\x1b[2J\nb", "192.0.2.1", 1e6)}});
  EXPECT_THAT(board.draw({}, ""), Each(Not(ContainsRegex("[\x1b\n]"))));
}

}  // namespace
}  // namespace nagle::status
