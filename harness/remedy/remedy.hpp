// What to do about a limit, and at which end. Every command takes its advice from the tables in this folder.
#pragma once

#include <span>
#include <vector>

#include "diagnose/diagnose.hpp"
#include "remedy/invocation.hpp"

namespace nagle {

/// What decides on a remedy besides the limit. What is not known keeps its default.
struct Circumstances {
  Lineage programs{};                   ///< behind the connections
  std::vector<std::string> in_force{};  ///< policies, and what `auto` has tried, as in "congestion=bbr"
  std::uint64_t connections = 1;
  std::size_t peers = 1;
  double exchanges = 0;                 ///< round trips, one after another
  double at_once = 1;                   ///< the connections that waited for them at a time
  std::optional<bool> far_end_marks{};  ///< whether its ssh server marks packets as bulk
  std::optional<bool> is_dropbear{};    ///< the same for what that server is
};

struct Case {
  const Diagnosis& limit;
  const Circumstances& run;
};

inline bool always(const Case& /*given*/) { return true; }
inline bool in_upload(const Case& given) { return !given.limit.receiving; }
inline bool in_download(const Case& given) { return given.limit.receiving; }

inline bool does_few_at_once(const Case& given) { return given.run.at_once < 6; }

struct Remedy {
  /// How `action` is carried out.
  enum class Means : std::uint8_t {
    command,  ///< it is no policy for this end, but a whole command, or empty
    attach,   ///< a policy that a running program can take
    follow,   ///< one that has to be steered, by `attach --follow`
    restart,  ///< one that must be there when the connection starts
  };

  Cause cause;
  bool (*applies)(const Case&);
  std::string_view text;  ///< ends in a colon if there is an action
  Means means = Means::command;
  std::string_view action{};
  std::string_view unless{};  ///< the start of an item, besides `action`, that makes it needless
};

/// An option of one program, or another way to use it.
struct ProgramRemedy {
  std::string_view name;      ///< for its trial in the lab
  std::string_view programs;  ///< their names, with a space between
  bool (*suits)(const Invocation&);
  Remedy remedy;
};

std::span<const Remedy> general_remedies();
std::span<const ProgramRemedy> program_remedies();

inline constexpr const char* kForceNagle = "nagle=on";
inline constexpr const char* kNoMarking = "tos=none";
inline constexpr const char* kBbr = "congestion=bbr";
inline constexpr const char* kBackground = "background";
/// The kernel doubles these, which leaves room for ssh's whole window.
inline constexpr const char* kLargeSendBuffer = "sndbuf=4M";
inline constexpr const char* kLargeReceiveBuffer = "rcvbuf=4M";

/// A key that `tune` tries, the cause that it shows by helping, and its price.
struct Cure {
  std::string_view key;
  Cause cause;
  std::string_view cost;
};
std::span<const Cure> cures();

/// The best first. There are none for thin evidence, or where nothing helps.
std::vector<Remedy> remedies_for(const Diagnosis& diagnosis, const Circumstances& run = {});

/// The command that carries a remedy out for a running process or, with no pid, for the next run. It may be empty.
std::string command_for(const Remedy& remedy, std::optional<pid_t> pid = std::nullopt);

/// A remedy in words, for the next run.
struct Advice {
  std::string text;
  std::string command{};

  /// With the command in backquotes.
  [[nodiscard]] std::string sentence() const;
};
Advice advice_from(const Remedy& remedy);
inline std::string sentence_for(const Remedy& remedy) { return advice_from(remedy).sentence(); }

/// The sentences of all the remedies. Empty if there is none.
std::string advice_for_next_run(const Diagnosis& diagnosis, const Circumstances& run = {});

}  // namespace nagle
