// Every row of the table of programs: the summary gives its advice, and following that makes the job faster.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>

#include "remedy/remedy.hpp"
#include "support/shell.hpp"

namespace nagle {
void PrintTo(const ProgramRemedy& row, std::ostream* stream) {
  *stream << row.name;
}  // NOLINT(readability-identifier-naming)
}  // namespace nagle

namespace nagle::test {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::Not;

/// The scripts have `jobs.sh`. `check` fails unless the job did the same work both times.
struct Trial {
  std::string link;
  std::string server;
  std::string prepare;
  std::string as_found;
  std::string as_advised;
  std::string check;
};

const std::string kFar = "rate=100Mbit,rtt=40ms";
const std::string kSlow = "rate=8Mbit,rtt=4ms,queue=50";
const std::string kFast = "rate=500Mbit,rtt=1ms";
const std::string kLossy = "rate=200Mbit,rtt=12ms,loss=1%";
const std::string kSmallFiles = "jobs.sh files tree 24 1000; mkdir a b";
const std::string kUrls = "jobs.sh files tree 48 1000; mkdir a b; seq -f http://lab/tree/%03.0f 0 47 >urls";
const std::string kText = "jobs.sh text text 2500000";
const std::string kNoise = "head -c 8M /dev/urandom >noise";
const std::string kTar = "tar -c tree | ssh lab tar -x -C $PWD/b";
const std::string kRclone = "rclone -q --config rclone.conf --webdav-url http://lab:8080 ";
const std::string kPgDump = "pg_dump -U shop shop -h ";
const std::string kMysqldump = "mysqldump --no-defaults --compact shop -h ";
const std::string kBorg = "borg create lab:$PWD/";
const std::string kSameTrees = "diff -r tree a/tree && diff -r tree b/tree";
const std::string kSameText = "cmp text a && cmp text b";
const std::string kSameNoise = "cmp noise a && cmp noise b";
// A dump has a random key in the lines that start with a backslash.
const std::string kSameDumps = R"(grep -q 'was paid' a && diff <(grep -v '^\\' a) <(grep -v '^\\' b))";
const std::string kTwoRepositories = "borg init -e none a; borg init -e none b; ";
const std::string kSameArchives = "for each in a b; do borg extract --stdout $each::x | cmp - text; done";

const std::map<std::string_view, Trial> kTrials{
    {"SharedSsh",
     {kFar, "", "", "for n in 1 2 3 4 5 6; do ssh lab echo $n; done >a",
      "for n in 1 2 3 4 5 6; do ssh -o ControlMaster=auto -o ControlPath=/run/nagle-lab/%C -o ControlPersist=60 lab "
      "echo $n; done >b",
      "seq 6 | cmp - a && cmp a b"}},
    {"ScpAsTar", {kFar, "", kSmallFiles, "scp -qr tree lab:$PWD/a", kTar, kSameTrees}},
    {"SftpAsTar", {kFar, "", kSmallFiles, "echo put -R tree $PWD/a | sftp -q -b - lab", kTar, kSameTrees}},
    {"RcloneTransfers",
     {"rate=100Mbit,rtt=150ms", "webdav", "jobs.sh files tree 28 1000", kRclone + "copy tree :webdav:a/tree",
      kRclone + "--transfers 32 copy tree :webdav:b/tree", kSameTrees}},
    {"ResticOverRest",
     {"rate=200Mbit,rtt=30ms", "rest", "head -c 3M /dev/urandom >noise; restic -q -r a init; cp -r a b",
      "restic -q -r sftp:lab:$PWD/a backup noise", "restic -q -r rest:http://lab:8000/b backup noise",
      "for each in a b; do restic -q -r $each dump latest noise | cmp - noise; done"}},
    {"GitJobs",
     {kFar, "", "jobs.sh submodules repo 6", "git clone -q --recurse-submodules lab:$PWD/repo a",
      "git clone -q --recurse-submodules --jobs 8 lab:$PWD/repo b", "test -e a/6/.git -a -e b/6/.git"}},
    {"CurlParallel",
     {kFar, "http", kUrls, "cd a; xargs -n 2 curl -s --remote-name-all <../urls",
      "cd b; xargs curl --no-progress-meter --parallel --parallel-immediate --remote-name-all <../urls",
      "diff -r tree a && diff -r tree b"}},
    {"WgetSideBySide",
     {kFar, "http", kUrls, "wget -q -P a -i urls", "xargs -P 8 -n 6 wget -q -P b <urls",
      "diff -r tree a && diff -r tree b"}},
    {"PgDumpThere",
     {kFar, "postgres 15 10", "", kPgDump + "lab >a", "ssh lab " + kPgDump + "localhost >b", kSameDumps}},
    {"MysqldumpThere",
     {kFar, "mariadb 6 10", "", kMysqldump + "lab >a", "ssh lab " + kMysqldump + "127.0.0.1 >b", kSameDumps}},

    {"SshCompresses",
     {kSlow, "", kText, "ssh lab \"cat >$PWD/a\" <text", "ssh -C lab \"cat >$PWD/b\" <text", kSameText}},
    {"ScpCompresses", {kSlow, "", kText, "scp -q text lab:$PWD/a", "scp -q -C text lab:$PWD/b", kSameText}},
    {"SftpCompresses", {kSlow, "", kText, "sftp -q lab:$PWD/text a", "sftp -q -C lab:$PWD/text b", kSameText}},
    {"RsyncCompresses", {kSlow, "", kText, "rsync text lab:$PWD/a", "rsync -z text lab:$PWD/b", kSameText}},
    {"BorgCompresses",
     {kSlow, "", kTwoRepositories + "jobs.sh text text 5000000", kBorg + "a::x text --compression none",
      kBorg + "b::x text --compression zstd", kSameArchives}},
    {"CurlAsksToCompress",
     {kSlow, "http", kText, "curl -s http://lab/text >a", "curl -s --compressed http://lab/text >b", kSameText}},
    {"WgetAsksToCompress",
     {kSlow, "http", kText, "wget -q -O a http://lab/text", "wget -q --compression=auto -O b http://lab/text",
      kSameText}},
    {"GitShallow",
     {kSlow, "", "jobs.sh history repo 10 250000", "git clone -q lab:$PWD/repo a",
      "git clone -q --depth 1 lab:$PWD/repo b", "cmp a/file b/file"}},
    {"PgDumpCompressesThere",
     {kSlow, "postgres 1 40000", "", kPgDump + "lab >a", "ssh -C lab " + kPgDump + "localhost >b", kSameDumps}},
    {"MysqldumpCompresses",
     {kSlow, "mariadb 1 40000", "", kMysqldump + "lab >a", kMysqldump + "lab --compress >b", kSameDumps}},

    {"SshUncompressed",
     {kFast, "", "head -c 40M /dev/urandom | base64 >text", "ssh -C lab \"cat >$PWD/a\" <text",
      "ssh -o Compression=no lab \"cat >$PWD/b\" <text", kSameText}},
    {"RsyncUncompressed",
     {kFast, "", "head -c 40M /dev/urandom | base64 >text", "rsync -z --zc=zlib text lab:$PWD/a",
      "rsync text lab:$PWD/b", kSameText}},
    {"BorgCompressesLess",
     {kFast, "", kTwoRepositories + "head -c 5M /dev/urandom | base64 >text", kBorg + "a::x text --compression lzma",
      kBorg + "b::x text --compression lz4", kSameArchives}},

    {"SeveralConnections",
     {kLossy, "http", kNoise, "curl -s http://lab/noise >a",
      "aria2c -q --no-conf -x 8 -s 8 -k 1M -o b http://lab/noise", kSameNoise}},
    {"RcloneStreams",
     {kLossy, "webdav", kNoise, kRclone + "copyto :webdav:noise a",
      kRclone + "--multi-thread-streams 8 --multi-thread-cutoff 1M copyto :webdav:noise b", kSameNoise}},
};

class Advised : public testing::TestWithParam<ProgramRemedy>, public Scratch {};

TEST_P(Advised, TheJobIsHalfAsFastAgain) {
  const auto& [link, server, prepare, as_found, as_advised, check] = kTrials.at(GetParam().name);
  const Result result = sh(R"sh(
    set -eo pipefail
    export PATH=$PATH:$PROGRAMS RESTIC_PASSWORD=lab BORG_RELOCATED_REPO_ACCESS_IS_OK=yes
    export BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK=yes
    eval "$PREPARE"
    nagle lab --link "$LINK" ${SERVER:+--far "jobs.sh serve $SERVER"} -- sh -ec '
      nagle -v --json found.json sh -ec "$AS_FOUND"
      nagle -v --json advised.json sh -ec "$AS_ADVISED"'
    eval "$CHECK")sh",
                           {{"PROGRAMS", source_path("tests/programs")},
                            {"LINK", link},
                            {"SERVER", server},
                            {"PREPARE", prepare},
                            {"AS_FOUND", as_found},
                            {"AS_ADVISED", as_advised},
                            {"CHECK", check}});
  ASSERT_EQ(result.status, 0) << result;
  const json found = json::parse(read("found.json"));
  const json advised = json::parse(read("advised.json"));
  const std::string advice = sentence_for(GetParam().remedy);
  EXPECT_THAT(found["advice"], Contains(advice)) << result;
  EXPECT_THAT(advised["advice"], Not(Contains(advice))) << result;
  const double gain = found["seconds"].get<double>() / advised["seconds"].get<double>();
  EXPECT_GE(gain, 1.5) << result;
  fmt::print("{}: {:.1f} times as fast\n", GetParam().name, gain);
}

INSTANTIATE_TEST_SUITE_P(Programs, Advised, testing::ValuesIn(program_remedies().begin(), program_remedies().end()),
                         [](const auto& row) { return std::string(row.param.name); });

}  // namespace
}  // namespace nagle::test
