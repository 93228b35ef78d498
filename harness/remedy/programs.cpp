// What is known of particular programs. Each row has a trial in the lab, and `bench/run advice` compares what it gains
// with the target of 1.5 times the speed.
#include <numeric>

#include "remedy/remedy.hpp"
#include "support/environment.hpp"
#include "support/lists.hpp"
#include "support/procfs.hpp"

namespace nagle {
namespace {

using enum Remedy::Means;

/// A login by ssh takes about 10 round trips, and a first request over TLS 3.
constexpr double kBeyondALogin = 25;
constexpr double kBeyondARequest = 8;

bool through_ssh(const Case& given) { return !given.run.programs.empty() && is_ssh(given.run.programs.front().name); }
bool reconnects(const Case& given) { return given.run.connections >= 3; }
bool logs_in_often(const Case& given) {
  const auto shares = [](const std::string& word) { return word.find("ControlMaster") != std::string::npos; };
  return through_ssh(given) && given.run.connections > 2 * given.run.peers &&
         std::ranges::none_of(given.run.programs.front().arguments, shares);
}
bool asks_often(const Case& given) { return given.run.exchanges >= kBeyondARequest && does_few_at_once(given); }
bool asks_often_through_ssh(const Case& given) {
  return through_ssh(given) && given.run.exchanges >= kBeyondALogin * static_cast<double>(given.run.connections);
}

/// One curl with one URL may take many round trips too, for its redirects.
bool fetches_many_urls(const Case& given) {
  const Invocation& curl = given.run.programs.front();
  const auto urls_in = [](const std::string& word) {
    return word.find("://") == std::string::npos ? 0 : word.find_first_of("[{") == std::string::npos ? 1 : 2;
  };
  const std::vector<int> urls = map_each(curl.arguments, urls_in);
  const bool is_lone_call = given.run.programs.size() == 1 && std::reduce(urls.begin(), urls.end()) == 1;
  return asks_often(given) && !is_lone_call;
}

bool ssh_compresses(const Case& given) {
  if (!through_ssh(given)) return false;
  const Invocation& ssh = given.run.programs.front();
  return ssh.compresses || ssh.has({"-C", "Compression=yes", "-oCompression=yes"});
}

/// On a faster link, one core that compresses becomes the limit before much is gained.
bool is_worth_compressing(const Case& given) {
  constexpr double kSlowLink = 50e6 / 8;
  return std::max(given.limit.rate, given.limit.shared_rate) <= kSlowLink && !ssh_compresses(given);
}
bool is_slow_download(const Case& given) { return in_download(given) && is_worth_compressing(given); }
bool is_slow_upload(const Case& given) { return in_upload(given) && is_worth_compressing(given); }
bool is_lone_download(const Case& given) { return in_download(given) && given.run.connections <= 2; }

bool any_call(const Invocation& /*call*/) { return true; }
bool rsync_compresses(const Invocation& call) { return call.has({"-z", "--compress", "--zc", "--compress-choice"}); }
std::string_view borgs_compression(const Invocation& call) { return call.value_of({"-C", "--compression"}); }
bool borg_compresses_lightly(const Invocation& call) {
  const std::string_view method = borgs_compression(call);
  return method.empty() || method.ends_with("lz4") || method.ends_with("none");
}

bool rclone_takes_few(const Invocation& call) {
  const std::string_view given = call.value_of({"--transfers"});
  return number_in(given.empty() ? variable("RCLONE_TRANSFERS") : given) < 16;
}

constexpr std::string_view kUseTar = "It waits for several answers for each file. tar through ssh waits for none:";
constexpr std::string_view kDumpThere =
    "It asks several questions for each table. Run it beside the server, and let ssh bring the dump:";
constexpr std::string_view kCompress = "If the data is text, or compresses as well, this makes it smaller on the way:";
constexpr std::string_view kAskToCompress = "If it is text, the server may compress it when asked:";

constexpr auto kProgramRemedies = std::to_array<ProgramRemedy>({
    {"SharedSsh",
     "ssh scp sftp rsync git",
     any_call,
     {Cause::round_trips, logs_in_often,
      "Each login takes about ten round trips. Let them share one connection, with these options or in ~/.ssh/config:",
      command, "ssh -o ControlMaster=auto -o ControlPath=~/.ssh/%C -o ControlPersist=60"}},
    {"ScpAsTar",
     "scp",
     any_call,
     {Cause::round_trips, asks_often_through_ssh, kUseTar, command, "tar -c DIR | ssh HOST tar -x"}},
    {"SftpAsTar",
     "sftp",
     any_call,
     {Cause::round_trips, asks_often_through_ssh, kUseTar, command, "tar -c DIR | ssh HOST tar -x"}},
    {"RcloneTransfers",
     "rclone",
     rclone_takes_few,
     {Cause::round_trips, asks_often, "It works on only a few files at a time. Let it take more:", command,
      "rclone --transfers 32"}},
    {"ResticOverRest",
     "restic",
     any_call,
     {Cause::round_trips, asks_often_through_ssh,
      "Over sftp it waits for an answer after each small piece. Its REST backend does not; with rest-server or "
      "`rclone serve restic` on the far end:",
      command, "restic -r rest:URL"}},
    {"GitJobs",
     "git",
     [](const Invocation& call) {
       return call.has({"--recurse-submodules", "--recursive", "submodule"}) && !call.has({"-j", "--jobs"});
     },
     {Cause::round_trips, reconnects, "It fetches one submodule after another. Let it take more at once:", command,
      "git clone --recurse-submodules --jobs 8"}},
    {"CurlParallel",
     "curl",
     [](const Invocation& call) {
       return !call.has({"-Z", "--parallel"});
     },
     {Cause::round_trips, fetches_many_urls, "Give all the URLs to one curl, and let it fetch them side by side:",
      command, "curl --parallel --parallel-immediate URL..."}},
    {"WgetSideBySide",
     "wget",
     any_call,
     {Cause::round_trips, asks_often, "It fetches one URL after another. Run several side by side:", command,
      "xargs -P 8 -n 6 wget <URLS"}},
    {"PgDumpThere",
     "pg_dump pg_dumpall",
     any_call,
     {Cause::round_trips, always, kDumpThere, command, "ssh HOST pg_dump DATABASE >FILE"}},
    {"MysqldumpThere",
     "mysqldump mariadb-dump",
     any_call,
     {Cause::round_trips, always, kDumpThere, command, "ssh HOST mysqldump DATABASE >FILE"}},

    {"SshCompresses", "ssh", any_call, {Cause::link, is_worth_compressing, kCompress, command, "ssh -C"}},
    {"ScpCompresses", "scp", any_call, {Cause::link, is_worth_compressing, kCompress, command, "scp -C"}},
    {"SftpCompresses", "sftp", any_call, {Cause::link, is_worth_compressing, kCompress, command, "sftp -C"}},
    {"RsyncCompresses",
     "rsync",
     [](const Invocation& call) { return !rsync_compresses(call); },
     {Cause::link, is_worth_compressing, kCompress, command, "rsync -z"}},
    {"BorgCompresses",
     "borg",
     [](const Invocation& call) { return borgs_compression(call) == "none"; },
     {Cause::link, is_slow_upload, kCompress, command, "borg create --compression zstd"}},
    {"CurlAsksToCompress",
     "curl",
     [](const Invocation& call) { return !call.has({"--compressed"}); },
     {Cause::link, is_slow_download, kAskToCompress, command, "curl --compressed"}},
    {"WgetAsksToCompress",
     "wget",
     [](const Invocation& call) { return !call.has({"--compression"}); },
     {Cause::link, is_slow_download, kAskToCompress, command, "wget --compression=auto"}},
    {"GitShallow",
     "git",
     [](const Invocation& call) {
       return call.has({"clone"}) && !call.has({"--depth", "--filter", "--mirror", "--shallow-since"});
     },
     {Cause::link, in_download, "If you do not need the history, leave it out:", command, "git clone --depth 1"}},
    {"PgDumpCompressesThere",
     "pg_dump",
     any_call,
     {Cause::link, is_slow_download, "The rows cross the link uncompressed. Run it beside the server, through ssh:",
      command, "ssh -C HOST pg_dump DATABASE >FILE"}},
    {"MysqldumpCompresses",
     "mysqldump mariadb-dump",
     [](const Invocation& call) {
       return !call.has({"-C", "--compress"});
     },
     {Cause::link, is_slow_download, "The rows cross the link uncompressed. To change that:", command,
      "mysqldump --compress"}},

    {"SshUncompressed",
     "ssh scp sftp rsync",
     any_call,
     {Cause::cpu, ssh_compresses,
      "ssh's compression costs more time than it saves on this link. Leave out -C, or give:", command,
      "-o Compression=no"}},
    {"RsyncUncompressed",
     "rsync",
     rsync_compresses,
     {Cause::cpu, always, "Compression costs more time than it saves on this link. Leave out -z."}},
    {"BorgCompressesLess",
     "borg",
     [](const Invocation& call) { return !borg_compresses_lightly(call); },
     {Cause::cpu, in_upload, "Compression costs more time than it saves on this link. This is faster, and stores more:",
      command, "borg create --compression lz4"}},

    {"SeveralConnections",
     "curl wget",
     any_call,
     {Cause::loss, is_lone_download, "Each connection is slowed by itself, so fetch the file over several:", command,
      "aria2c -x 8 -s 8 -k 1M URL"}},
    {"RcloneStreams",
     "rclone",
     [](const Invocation& call) { return !call.has({"--multi-thread-streams"}); },
     {Cause::loss, in_download, "Each connection is slowed by itself, so fetch each file over several:", command,
      "rclone --multi-thread-streams 8 --multi-thread-cutoff 1M"}},
});

}  // namespace

std::span<const ProgramRemedy> program_remedies() { return kProgramRemedies; }

}  // namespace nagle
