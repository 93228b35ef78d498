#include "tune/search.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "support/failure.hpp"

namespace nagle::tune {
namespace {

constexpr std::size_t kLeastConfirmations = 3;
constexpr std::size_t kMostConfirmations = 10;
constexpr std::size_t kMostCipherRounds = 4;
/// Runs that are kept back for the confirmation while a choice is still being refined.
constexpr double kReserve = 2 * kLeastConfirmations;

constexpr double kTellingLoss = 0.002;
/// A gain that the noise of one link or machine seldom fakes.
constexpr double kWideGap = 2;

/// The mean of the better half. Other traffic and other programs can only slow a run down.
double undisturbed(std::vector<double> rates) {
  std::ranges::sort(rates, std::greater{});
  rates.resize((rates.size() + 1) / 2);
  return rates.empty() ? 0 : std::accumulate(rates.begin(), rates.end(), 0.0) / static_cast<double>(rates.size());
}

/// Under loss a plain run's rate scatters too widely for a t-test on a few runs, however far ahead the cure is.
bool far_apart(const std::vector<double>& slow, const std::vector<double>& fast) {
  std::size_t wins = 0;
  for (const double rate : fast) {
    for (const double other : slow) wins += rate > kWideGap * other ? 1 : 0;
  }
  // Three pairings in four, so that of four runs one may be a mishap.
  return slow.size() > 1 && 4 * wins >= 3 * slow.size() * fast.size();
}

/// Whether the limit is one that no socket option can lift.
bool is_beyond_tcp(const Run& run) {
  return (run.diagnosis.cause == Cause::ssh_window && run.diagnosis.loss < kTellingLoss) || ends_are_the_limit(run);
}

class Search {
 public:
  Search(const Target& target, const Means& means, Bench& bench) : target_(target), means_(means), bench_(bench) {}

  Findings conduct() && {
    const Variant upload;
    const Variant download{.flow = Flow::download};
    if (!measure(upload)) {
      throw Failure(found_.runs.empty()
                        ? "the budget ended before one upload was measured; give a larger --budget"
                        : fmt::format("cannot upload to {}: {}", target_.host, found_.runs.back().failure));
    }
    // With little time, curing the upload comes first.
    const bool downloaded = measure_if_time(download, 2 * kReserve);

    found_.upload.keys = best_keys(upload);
    Variant tuned{.keys = found_.upload.keys};
    if (ends_are_the_limit(best_run(tuned))) tuned.cipher = found_.cipher = best_cipher(tuned);
    conclude(found_.upload, upload, tuned);

    if (downloaded || measure(download)) {
      FlowFindings& flow = found_.download.emplace();
      flow.keys = best_keys(download);
      Variant tuned_download = flow.keys.empty() ? tuned : Variant{.keys = flow.keys};
      tuned_download.flow = Flow::download;
      // Of the upload's keys only the marking reaches a download, through its acknowledgements.
      const bool matters = !tuned.cipher.empty() || std::ranges::count(tuned.keys, kNoMarking) > 0;
      if (matters && rates(tuned_download).empty()) measure_if_time(tuned_download);
      conclude(flow, download, tuned_download);
    }
    // The folk cure for this case is to force Nagle, so the table shows what that does alone.
    if (const Variant folk{.keys = {kForceNagle}}; tuned.keys == Keys{kNoMarking} && rates(folk).empty())
      measure_if_time(folk);
    if (means_.nc && !target_.proxied) measure_if_time({.through_nc = true});
    return std::move(found_);
  }

 private:
  bool measure(const Variant& variant, bool confirming = false) {
    std::optional<Run> run = bench_.run(variant, confirming);
    if (!run) return false;
    run->confirming = confirming;
    return found_.runs.emplace_back(std::move(*run)).failure.empty();
  }

  bool measure_if_time(const Variant& variant, double reserve = 0) {
    return bench_.runs_left() >= reserve + 1 && measure(variant);
  }

  [[nodiscard]] std::vector<double> rates(const Variant& variant) const { return rates_of(found_.runs, variant); }
  [[nodiscard]] double score(const Variant& variant) const { return undisturbed(rates(variant)); }

  /// `variant` must have a run that worked.
  [[nodiscard]] Run best_run(const Variant& variant) const {
    return std::ranges::max(found_.runs, {}, [&variant](const Run& run) {
      return run.variant == variant && run.failure.empty() ? run.diagnosis.rate : -1;
    });
  }

  void rank(std::vector<Variant>& variants) const {
    std::ranges::stable_sort(variants, std::greater{}, [this](const Variant& variant) { return score(variant); });
  }

  /// Once a plain run has met a limit beyond TCP, only a large gain can be the keys' doing and not the machine's mood.
  [[nodiscard]] bool is_moot(const Variant& candidate) const {
    const Run plain = best_run({.flow = candidate.flow});
    const bool certain = plain.diagnosis.cause == Cause::ssh_window || rates(plain.variant).size() > 1;
    return candidate.cipher.empty() && certain && is_beyond_tcp(plain) &&
           score(candidate) < kWideGap * plain.diagnosis.rate;
  }

  /// Whether `more` is faster than `less` by enough to be worth having. It makes as few runs as will tell.
  bool beats(const Variant& more, const Variant& less) {
    constexpr std::size_t kMostRuns = 4;
    if (rates(less).empty() && !measure_if_time(less, kReserve / 2)) return true;
    for (;;) {
      const std::vector<double> with = rates(more);
      const std::vector<double> without = rates(less);
      const double gain = undisturbed(with) / undisturbed(without);
      if (gain < kWorthwhile || is_moot(more)) return false;
      if (far_apart(without, with) || compare_rates(without, with).verdict == Verdict::faster) return true;
      if (std::min(with.size(), without.size()) >= kMostRuns) return std::ranges::min(with) > std::ranges::max(without);
      if (!measure_if_time(with.size() < without.size() ? more : less, kReserve)) return gain > 1.5;
    }
  }

  /// Fresh runs, in turns. Those that led to a choice flatter it, since it was chosen for doing well in them.
  bool confirm(const Variant& better, const Variant& plain) {
    Comparison result;
    std::vector<double> before;
    std::vector<double> after;
    std::size_t rounds = 0;
    for (; rounds < kMostConfirmations; ++rounds) {
      const bool swap = rounds % 2 == 1;
      if (!measure(swap ? better : plain, true) || !measure(swap ? plain : better, true)) break;
      before.push_back(rates(plain).back());
      after.push_back(rates(better).back());
      result = compare_rates(before, after);
      if (far_apart(before, after)) result.verdict = Verdict::faster;
      if (is_moot(better)) return false;
      if (rounds + 1 < kLeastConfirmations) continue;
      if (result.speedup.high < kWorthwhile) return false;
      if (rounds >= kLeastConfirmations && result.speedup.ratio < 1.05) return false;
      if (result.verdict == Verdict::faster && result.speedup.ratio >= kWorthwhile && result.speedup.low > 1)
        return true;
    }
    if (result.speedup.ratio < kWorthwhile && rounds == kMostConfirmations) return false;
    if (result.speedup.ratio >= kWorthwhile && result.verdict == Verdict::faster) return true;
    found_.unconfirmed = better;
    found_.cut_short |= rounds < kMostConfirmations;
    return false;
  }

  /// Tries the keys together, then alone from the likeliest on, until one does the work of all.
  Variant screen(const Variant& plain, const Variant& all) {
    std::vector<Variant> candidates{all};
    if (all.keys.size() == 1 || is_beyond_tcp(best_run(plain))) return all;
    for (auto key = all.keys.rbegin(); key != all.keys.rend(); ++key) {
      Variant alone{plain.flow, {*key}};
      if (!measure_if_time(alone, key == all.keys.rbegin() ? 0 : kReserve)) continue;
      if (std::min(score(all), score(alone)) >= kWideGap * score(plain) && !beats(all, alone)) return alone;
      candidates.push_back(alone);
    }
    rank(candidates);
    return candidates.front();
  }

  Keys best_keys(const Variant& plain) {
    const Variant all{plain.flow, candidate_keys(best_run(plain), means_)};
    if (all.keys.empty()) return {};
    if (!measure(all)) {
      found_.cut_short = true;
      return {};
    }
    Variant best = screen(plain, all);
    // A narrow or unlikely lead gets a second look first, which costs less than a confirmation.
    if (score(best) < kWideGap * score(plain) || is_beyond_tcp(best_run(plain))) beats(best, plain);
    if (score(best) < kWorthwhile * score(plain) || is_moot(best)) return {};

    for (const std::string& key : all.keys) {
      Variant without = best;
      if (best.keys.size() > 1 && std::erase(without.keys, key) > 0 && !beats(best, without)) best = without;
    }
    return confirm(best, plain) ? best.keys : Keys{};
  }

  /// A knock-out: the slower ciphers drop out, and the time goes to telling the faster ones apart.
  std::string best_cipher(const Variant& plain) {
    std::vector<Variant> field;
    for (const std::string& cipher : target_.ciphers) {
      if (cipher != target_.cipher) field.push_back({.keys = plain.keys, .cipher = cipher});
    }
    if (field.empty()) return "";
    // ssh lists the GCM ciphers last, but where the CPU has AES they win, so a short budget must reach them.
    std::stable_partition(field.begin(), field.end(),
                          [](const Variant& entry) { return entry.cipher.find("gcm") != std::string::npos; });
    for (const Variant& entry : field) measure_if_time(entry, kReserve - 2);
    std::erase_if(field, [this](const Variant& entry) { return rates(entry).empty(); });
    found_.ciphers_compared = !field.empty();
    found_.cut_short |= field.empty();

    // With a shorter key AES does strictly less work, so a win of the longer one would be noise.
    std::erase_if(field, [&](const Variant& entry) {
      if (!entry.cipher.starts_with("aes") || entry.cipher.starts_with("aes128")) return false;
      const Variant lighter{.keys = entry.keys, .cipher = "aes128" + entry.cipher.substr(std::strlen("aes128"))};
      return lighter.cipher == target_.cipher || score(lighter) > 0;
    });
    if (field.empty()) return "";
    for (std::size_t round = 1; round < kMostCipherRounds && field.size() > 1; ++round) {
      for (const Variant& entry : field) measure_if_time(entry, 2 * kReserve);
      rank(field);
      const double bar = score(field.front()) / kWorthwhile;
      std::erase_if(field, [&](const Variant& entry) { return score(entry) < bar; });
    }
    const Variant& best = field.front();
    const auto gains = [&] { return score(best) >= kWorthwhile * median(rates(plain)); };
    // One lucky plain run must not hide a gain.
    while (!gains() && rates(plain).size() < kLeastConfirmations) {
      if (!measure_if_time(plain, kReserve)) break;
    }
    return gains() && confirm(best, plain) ? best.cipher : "";
  }

  void conclude(FlowFindings& flow, const Variant& plain, const Variant& tuned) const {
    flow.plain = best_run(plain);
    // The best run is the one that was luckiest with loss, so that figure comes from them all.
    double loss = 0;
    for (const Run& run : found_.runs) loss += run.variant == plain ? run.diagnosis.loss : 0;
    flow.plain.diagnosis.loss = loss / static_cast<double>(rates(plain).size());
    if (tuned == plain || rates(tuned).empty()) return;
    flow.tuned = best_run(tuned);
    const auto fairest = [this](const Variant& variant) {
      const std::vector<double> fresh = rates_of(found_.runs, variant, true);
      return fresh.empty() ? rates(variant) : fresh;
    };
    flow.speedup = compare_rates(fairest(plain), fairest(tuned)).speedup;
  }

  const Target& target_;
  const Means& means_;
  Bench& bench_;
  Findings found_;
};

}  // namespace

Variant Findings::recommendation() const {
  Variant all{.keys = upload.keys, .cipher = cipher};
  if (download) all.keys.insert(all.keys.end(), download->keys.begin(), download->keys.end());
  return all;
}

Findings search(const Target& target, const Means& means, Bench& bench) {
  return Search(target, means, bench).conduct();
}

Keys candidate_keys(const Run& plain, const Means& means) {
  if (!plain.carrier) return {};  // the library is not in the process that holds the connection
  const bool clamped = plain.diagnosis.cause == Cause::buffer && !plain.diagnosis.far_end;
  Keys keys;
  if (plain.variant.flow == Flow::upload) {
    keys = {kForceNagle};
    if (!tolerates_loss(plain.evidence.sample.congestion)) keys.emplace_back(kBbr);
    if (plain.evidence.sample.tos != 0)
      keys.emplace(plain.diagnosis.cause == Cause::loss ? keys.begin() + 1 : keys.end(), kNoMarking);
  }
  if (clamped) keys.emplace_back(plain.variant.flow == Flow::upload ? kLargeSendBuffer : kLargeReceiveBuffer);
  std::erase_if(keys, [&means](const std::string& key) { return means.refused.contains(key); });
  return keys;
}

bool ends_are_the_limit(const Run& run) {
  const Cause cause = run.diagnosis.cause;
  // ssh never lacks data here, so if it leaves the network idle, it is waiting for a CPU at one end or the other.
  // Under loss it also waits while its window is held up by a repair.
  if (cause == Cause::cpu || cause == Cause::program || cause == Cause::receiver)
    return run.diagnosis.loss < kTellingLoss || run.diagnosis.base_rtt < kSameMachine;
  return run.carrier && run.diagnosis.base_rtt < kSameMachine && cause != Cause::buffer;
}

Comparison compare_rates(std::span<const double> baseline, std::span<const double> variant) {
  // A rate is the inverse of a cost, so the sides change places.
  return compare(variant, baseline);
}

}  // namespace nagle::tune
