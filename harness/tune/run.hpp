// What `nagle tune` tries, and what one try shows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "diagnose/diagnose.hpp"
#include "support/format.hpp"

namespace nagle::tune {

enum class Flow : std::uint8_t { upload, download };
constexpr std::string_view name_of(Flow flow) { return flow == Flow::upload ? "upload" : "download"; }

/// Items of a policy, such as "tos=none".
using Keys = std::vector<std::string>;

struct Variant {
  Flow flow = Flow::upload;
  Keys keys{};
  std::string cipher{};  ///< empty: the one that ssh picks
  bool through_nc = false;

  /// "off" if there are no keys.
  [[nodiscard]] std::string policy() const { return keys.empty() ? "off" : join(keys, ","); }
  /// "tos=none -c aes128-ctr", for tables.
  [[nodiscard]] std::string label() const;
  bool operator==(const Variant&) const = default;
};

/// The TCP connection that carried a run, as the library saw it. Behind a proxy it is the proxy's.
struct SshConnection {
  std::string program;
  std::string host;  ///< the name that resolved to `address`, if any
  std::string address;
  std::uint16_t port = 0;
};

/// One login and one transfer.
struct Run {
  Variant variant{};
  bool confirming = false;  ///< made after a variant was chosen, so it did not bias the choice
  std::string failure{};    ///< if not empty, nothing below counts
  Evidence evidence{};
  Diagnosis diagnosis{};
  bool steady = true;  ///< false if time ran out while the rate was still changing
  std::optional<SshConnection> connection{};
};

/// In bytes per second, of those runs of `variant` that worked.
std::vector<double> rates_of(const std::vector<Run>& runs, const Variant& variant, bool confirming_only = false);

/// The rates that a variant's figures rest on: those of its confirming runs if it has several, and else all.
std::vector<double> counted_rates(const std::vector<Run>& runs, const Variant& variant);

}  // namespace nagle::tune
