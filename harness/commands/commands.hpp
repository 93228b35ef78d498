// What each subcommand takes. main.cpp fills these in; each function returns the exit status, or throws.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "launch/preload.hpp"
#include "measure/plan.hpp"

namespace nagle {

/// `nagle CMD`
struct SuperviseOptions {
  PolicyFlags policy;
  bool quiet = false;
  bool verbose = false;
  std::string json;
  std::string json_append;
  std::vector<std::string> command;
};
int supervise_command(const SuperviseOptions& options);

struct RunOptions {
  PolicyFlags policy;
  bool stats = false;
  std::vector<std::string> command;
};
int run_command(const RunOptions& options);

struct CheckOptions {
  PolicyFlags policy;
  std::string program;
  std::string to;
};
int check_command(const CheckOptions& options);

struct MeasureOptions {
  measure::Plan plan{.runs = 5};  ///< without `off`, and without the scans, which are still text
  std::vector<std::string> scans;
  std::string json;
  std::string html;
};
namespace measure {
int command(const MeasureOptions& options);
}

struct LabOptions {
  std::string link = "lan";
  std::string far;
  std::vector<std::string> far_policies;
  std::vector<std::string> command;
};
int lab_command(const LabOptions& options);
/// The presets and keys of a LINK, for --help.
std::string link_help();

struct TuneOptions {
  std::string budget = "60s";
  std::string ssh = "ssh";
  bool save = false;
  std::string json;
  std::string html;
  std::string host;
};
namespace tune {
int command(const TuneOptions& options);
}

struct AttachOptions {
  PolicyFlags policy;
  bool follow = false;
  pid_t pid = 0;
};
int attach_command(const AttachOptions& options);

struct StatusOptions {
  bool watch = false;
  std::string json;
  std::optional<pid_t> pid;
};
int status_command(const StatusOptions& options);

}  // namespace nagle
