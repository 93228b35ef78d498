#include "tune/save.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "launch/preload.hpp"
#include "policy/layers.hpp"
#include "support/descriptor.hpp"
#include "support/failure.hpp"

namespace nagle::tune {
namespace {

namespace fs = std::filesystem;

/// Whether a section can name it as it is, with no character that would make it a pattern or a list.
bool is_plain(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  });
}

Subject subject_of(const SshConnection& connection) {
  return {.program = connection.program,
          .host = connection.host.empty() ? connection.address : connection.host,
          .peer = Address::parse(connection.address),
          .port = connection.port};
}

void parse(std::string_view config, const std::string& path, Policy& policy) {
  if (const auto error = policy.add_config(config, path)) throw Failure(fmt::format("cannot save: {}", error->view()));
}

bool same_conditions(const Conditions& left, const Conditions& right) {
  const auto same_network = [](const Network& a, const Network& b) {
    return a.address == b.address && a.prefix == b.prefix;
  };
  return std::ranges::equal(left.programs, right.programs) && std::ranges::equal(left.hosts, right.hosts, same_word) &&
         std::ranges::equal(left.networks, right.networks, same_network) &&
         std::ranges::equal(left.ports, right.ports) && std::ranges::equal(left.directions, right.directions);
}

/// Each line keeps its ending. They are numbered as the parser numbers them.
std::vector<std::string> split_lines(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.emplace_back(first(text, end + (skip(text, end).starts_with("\r\n") ? 2 : 1)));
    text = skip(text, lines.back().size());
  }
  return lines;
}

void keep_only_comment(std::string& line) { line.erase(0, find_unquoted(line, "#;")); }

bool grants(const Settings& in_force, const Settings& wanted) {
  if (wanted == Settings{}) return in_force == wanted;
  return std::ranges::all_of(kOptions, [&](const Option& option) {
    return !wanted[option.key].is_set() || in_force[option.key] == wanted[option.key];
  });
}

Settings settings_of(const Keys& keys) { return parse_alone(Variant{.keys = keys}.policy()); }

std::string body_of(const Keys& keys, std::string_view ending) {
  std::string body;
  for (std::string_view item : keys.empty() ? Keys{"profile=off"} : keys) {
    const std::string_view key = take_until(item, "=");
    body += fmt::format("{} = {}{}", key, item, ending);
  }
  return body;
}

std::string read_if_there(const std::string& path) {
  if (!fs::exists(path)) return "";
  if (!fs::is_regular_file(path)) throw Failure(fmt::format("cannot save: {} is not a regular file", path));
  return read_file(path);
}

void replace_file(const fs::path& path, std::string_view text) {
  const std::string what = "write " + path.string();
  std::string draft = path.string() + ".XXXXXX";
  const Descriptor file(checked(mkostemp(draft.data(), O_CLOEXEC), what));
  try {
    if (struct stat old{}; stat(path.c_str(), &old) == 0) {
      if (geteuid() == 0) checked(fchown(file.get(), old.st_uid, old.st_gid), what);
      checked(fchmod(file.get(), old.st_mode & 0777), what);
    }
    write_all(file.get(), text);
    checked(fsync(file.get()), what);
    checked(rename(draft.c_str(), path.c_str()), what);
  } catch (const Failure&) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace

std::string section_header(const SshConnection& connection) {
  const bool named = is_plain(connection.host) && !Address::parse(connection.host);
  return fmt::format("[match {}{}={} port={}]",
                     is_plain(connection.program) ? "program=" + connection.program + ' ' : "",
                     named ? "host" : "address", named ? connection.host : connection.address, connection.port);
}

std::string with_section(std::string_view config, const std::string& path, const SshConnection& connection,
                         const Keys& keys) {
  const std::string header = section_header(connection);
  const std::string_view ending = config.find("\r\n") == std::string_view::npos ? "\n" : "\r\n";
  Policy ours;
  parse(header, path, ours);
  Policy old;
  parse(config, path, old);

  std::vector<std::string> lines = split_lines(config);
  if (!config.empty() && !config.ends_with('\n')) lines.back() += ending;
  std::vector<std::size_t> headers;
  for (const Rule* rule = old.first_rule(); rule != nullptr; rule = rule->next) {
    if (!same_conditions(rule->conditions, ours.first_rule()->next->conditions)) continue;
    headers.push_back(rule->place.line - 1);
    const std::size_t end = rule->next != nullptr ? rule->next->place.line - 1 : lines.size();
    for (std::size_t at = headers.back() + 1; at < end; ++at) {
      const std::string_view code =
          first(lines[at], std::min(find_unquoted(lines[at], "#;"), lines[at].find_first_of("\r\n")));
      if (!trim(code).empty()) keep_only_comment(lines[at]);
    }
  }

  const auto works = [&](const std::string& text) {
    Policy policy;
    parse(text, path, policy);
    return grants(policy.resolve(subject_of(connection)).settings, settings_of(keys));
  };
  if (!headers.empty()) {
    std::vector<std::string> in_place = lines;
    in_place[headers.back()] += body_of(keys, ending);
    if (std::string text = join(in_place, ""); works(text)) return text;
  }
  // The section goes last in the file, where no other can override it.
  for (const std::size_t at : headers) keep_only_comment(lines[at]);
  std::string text = join(lines, "");
  text += fmt::format("{}{}{}{}", text.empty() ? "" : ending, header, ending, body_of(keys, ending));
  if (!works(text)) throw Failure(fmt::format("cannot save: {} would not match the connection", header));
  return text;
}

std::string config_to_save() {
  std::string path(variable(kConfigVariable));
  if (path.empty() || path == "/dev/null") {
    path = user_config_path({.config_home = variable("XDG_CONFIG_HOME"), .home = variable("HOME")}).view();
  }
  if (path.empty()) throw Failure("cannot save: neither HOME nor XDG_CONFIG_HOME names a directory");
  Policy policy;
  parse(read_if_there(path), path, policy);
  fs::path directory = fs::weakly_canonical(fs::absolute(path)).parent_path();
  while (!fs::exists(directory)) directory = directory.parent_path();
  checked(access(directory.c_str(), W_OK), "save in " + directory.string());
  return path;
}

std::string save(const std::string& path, const SshConnection& connection, const Keys& keys) {
  // A link's target is replaced, so that a link into a repository of dotfiles stays a link.
  const fs::path file = fs::weakly_canonical(fs::absolute(path));
  fs::create_directories(file.parent_path());
  // The lock is needed because two hosts may be tuned at once.
  const Descriptor lock(checked(open(file.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "save " + path));
  flock(lock.get(), LOCK_EX);
  replace_file(file, with_section(read_if_there(file), path, connection, keys));

  std::string said =
      fmt::format("Saved in {} as {}, for nagle-ssh, nagle-rsync and nagle-borg.", path, section_header(connection));
  Policy layers;
  try {
    load_policy({}, layers);
  } catch (const WrongCall& error) {
    return fmt::format("{} But no policy applies until this is mended: {}", said, error.what());
  }
  const Settings in_force = layers.resolve(subject_of(connection)).settings;
  if (in_force == settings_of(keys)) return said;
  return fmt::format("{} With your other settings the connection gets {}; `nagle check` shows where each comes from.",
                     said, print_settings(in_force).view());
}

}  // namespace nagle::tune
