#include "tune/search.hpp"

#include <netinet/ip.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "diagnose/judge.hpp"
#include "support/failure.hpp"

namespace nagle::tune {
namespace {

constexpr std::size_t kLeastConfirmations = 3;
constexpr std::size_t kMostConfirmations = 10;
constexpr std::size_t kMostRepeats = 4;
/// Runs that are kept back for the confirmation while a choice is still being refined.
constexpr double kReserve = 2 * kLeastConfirmations;

/// Noise seldom produces a gain this large.
constexpr double kWideGap = 2;

/// The slower runs are left out, since other traffic and other programs can only slow a run down.
double mean_of_better_half(std::vector<double> rates) {
  std::ranges::sort(rates, std::greater{});
  rates.resize((rates.size() + 1) / 2);
  return rates.empty() ? 0 : std::accumulate(rates.begin(), rates.end(), 0.0) / static_cast<double>(rates.size());
}

/// Whether `fast` passes the t-test, or is far ahead. Under loss, plain runs scatter too widely for a t-test on a few
/// of them, however much faster the cure is.
bool is_clearly_faster(const std::vector<double>& slow, const std::vector<double>& fast) {
  std::size_t wins = 0;
  for (const double rate : fast) {
    for (const double other : slow) wins += rate > kWideGap * other ? 1 : 0;
  }
  // Winning three pairs in four is enough, so that one run in four may be an outlier.
  const bool far_ahead = slow.size() > 1 && 4 * wins >= 3 * slow.size() * fast.size();
  return far_ahead || compare_rates(slow, fast).verdict == Verdict::faster;
}

bool is_held_by_its_ends(const Run& run) { return ends_are_the_limit(run.diagnosis, run.evidence); }

/// Whether the limit is one that no socket option can lift.
bool is_beyond_tcp(const Run& run) {
  return (run.diagnosis.cause == Cause::ssh_window && run.diagnosis.loss < kHeavyLoss) || is_held_by_its_ends(run);
}

class Search {
 public:
  Search(const Target& target, const Capabilities& capabilities, Runner& runner)
      : target_(target), capabilities_(capabilities), runner_(runner) {}

  Findings find() && {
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
    if (is_held_by_its_ends(best_run(tuned))) tuned.cipher = found_.cipher = best_cipher(tuned);
    conclude(found_.upload, upload, tuned);

    if (downloaded || measure(download)) {
      FlowFindings& flow = found_.download.emplace();
      flow.keys = best_keys(download);
      Variant tuned_download = flow.keys.empty() ? tuned : Variant{.keys = flow.keys};
      tuned_download.flow = Flow::download;
      // Of the upload's keys only the marking reaches a download, through its acknowledgements.
      const bool matters = !tuned.cipher.empty() || contains(tuned.keys, kNoMarking);
      if (matters && rates(tuned_download).empty()) measure_if_time(tuned_download);
      conclude(flow, download, tuned_download);
    }
    if (delays_the_line(found_.upload.final_run()) && found_.upload.plain.connection) {
      Variant polite = tuned;
      polite.keys.insert(polite.keys.begin(), kBackground);
      if (measure_if_time(polite)) found_.background = found_.runs.back();
    }
    // The usual advice for this case is to force Nagle, so the table shows what that does alone.
    const Variant nagle_alone{.keys = {kForceNagle}};
    if (tuned.keys == Keys{kNoMarking} && rates(nagle_alone).empty()) measure_if_time(nagle_alone);
    if (capabilities_.nc && !target_.proxied) measure_if_time({.through_nc = true});
    return std::move(found_);
  }

 private:
  bool measure(const Variant& variant, bool confirming = false) {
    std::optional<Run> run = runner_.run(variant, confirming);
    if (!run) return false;
    run->confirming = confirming;
    return found_.runs.emplace_back(std::move(*run)).failure.empty();
  }

  bool measure_if_time(const Variant& variant, double reserve = 0) {
    return runner_.runs_left() >= reserve + 1 && measure(variant);
  }

  [[nodiscard]] std::vector<double> rates(const Variant& variant) const { return rates_of(found_.runs, variant); }
  [[nodiscard]] double score(const Variant& variant) const { return mean_of_better_half(rates(variant)); }

  /// `variant` must have a run that worked.
  [[nodiscard]] Run best_run(const Variant& variant) const {
    return std::ranges::max(found_.runs, {}, [&variant](const Run& run) {
      return run.variant == variant && run.failure.empty() ? run.diagnosis.rate : -1;
    });
  }

  void rank(std::vector<Variant>& variants) const {
    std::ranges::stable_sort(variants, std::greater{}, [this](const Variant& variant) { return score(variant); });
  }

  /// If plain runs are limited by something that no socket option lifts, a small gain from a policy is only noise.
  [[nodiscard]] bool is_probably_noise(const Variant& candidate) const {
    const Run plain = best_run({.flow = candidate.flow});
    const bool certain = plain.diagnosis.cause == Cause::ssh_window || rates(plain.variant).size() > 1;
    return candidate.cipher.empty() && certain && is_beyond_tcp(plain) &&
           score(candidate) < kWideGap * plain.diagnosis.rate;
  }

  /// Runs whichever variant has the fewest runs, until `done` or until each has `most`. Returns false if a run failed,
  /// or if only `reserve` runs are left in the budget.
  bool repeat(const std::vector<Variant>& variants, std::size_t most, double reserve,
              const std::function<bool()>& done) {
    while (!done()) {
      const Variant& next =
          *std::ranges::min_element(variants, {}, [this](const Variant& each) { return rates(each).size(); });
      if (rates(next).size() >= most) break;
      if (!measure_if_time(next, reserve)) return false;
    }
    return true;
  }

  /// Whether `more` is faster than `less` by enough to be worth having. It makes as few runs as will tell.
  bool beats(const Variant& more, const Variant& less) {
    if (rates(less).empty() && !measure_if_time(less, kReserve / 2)) return true;
    const auto loses = [&] { return score(more) < kWorthwhile * score(less) || is_probably_noise(more); };
    const auto wins = [&] { return is_clearly_faster(rates(less), rates(more)); };
    if (!repeat({less, more}, kMostRepeats, kReserve, [&] { return loses() || wins(); }))
      return score(more) > 1.5 * score(less);
    return !loses() && (wins() || std::ranges::min(rates(more)) > std::ranges::max(rates(less)));
  }

  /// Compares two variants in fresh runs, taken in turns. The earlier runs are biased, since `better` was chosen for
  /// doing well in them.
  bool confirm(const Variant& better, const Variant& plain) {
    Speedup speedup;
    bool proven = false;
    std::vector<double> before;
    std::vector<double> after;
    while (after.size() < kMostConfirmations) {
      const bool swap = after.size() % 2 == 1;
      if (!measure(swap ? better : plain, true) || !measure(swap ? plain : better, true)) break;
      before.push_back(rates(plain).back());
      after.push_back(rates(better).back());
      speedup = compare_rates(before, after).speedup;
      proven = speedup.ratio >= kWorthwhile && is_clearly_faster(before, after);
      if (is_probably_noise(better)) return false;
      if (after.size() < kLeastConfirmations) continue;
      if (speedup.high < kWorthwhile || (after.size() > kLeastConfirmations && speedup.ratio < 1.05)) return false;
      if (proven && speedup.low > 1) return true;
    }
    const bool complete = after.size() == kMostConfirmations;
    if (proven || (complete && speedup.ratio < kWorthwhile)) return proven;
    found_.unconfirmed = better;
    found_.cut_short |= !complete;
    return false;
  }

  /// Tries each key alone, the likeliest first, until one does as well as all of them together. Returns the best
  /// variant.
  Variant best_candidate(const Variant& plain, const Variant& all) {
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
    const Variant all{plain.flow, candidate_keys(best_run(plain), capabilities_)};
    if (all.keys.empty()) return {};
    if (!measure(all)) {
      found_.cut_short = true;
      return {};
    }
    Variant best = best_candidate(plain, all);
    // A narrow or unlikely lead gets a second look first, which costs less than a confirmation.
    if (score(best) < kWideGap * score(plain) || is_beyond_tcp(best_run(plain))) beats(best, plain);
    if (score(best) < kWorthwhile * score(plain) || is_probably_noise(best)) return {};

    for (const std::string& key : all.keys) {
      Variant without = best;
      if (best.keys.size() > 1 && std::erase(without.keys, key) > 0 && !beats(best, without)) best = without;
    }
    return confirm(best, plain) ? best.keys : Keys{};
  }

  /// The slower ciphers are dropped after each round, so that the time goes to telling the faster ones apart.
  std::string best_cipher(const Variant& plain) {
    std::vector<Variant> ciphers;
    for (const std::string& cipher : target_.ciphers) {
      if (cipher != target_.cipher) ciphers.push_back({.keys = plain.keys, .cipher = cipher});
    }
    if (ciphers.empty()) return "";
    // ssh lists the GCM ciphers last, but where the CPU has AES they win, so a short budget must reach them.
    std::stable_partition(ciphers.begin(), ciphers.end(),
                          [](const Variant& entry) { return entry.cipher.find("gcm") != std::string::npos; });
    for (const Variant& entry : ciphers) measure_if_time(entry, kReserve - 2);
    std::erase_if(ciphers, [this](const Variant& entry) { return rates(entry).empty(); });
    found_.ciphers_compared = !ciphers.empty();
    found_.cut_short |= ciphers.empty();

    // With a shorter key AES does strictly less work, so a win of the longer one would be noise.
    std::erase_if(ciphers, [&](const Variant& entry) {
      if (!entry.cipher.starts_with("aes") || entry.cipher.starts_with("aes128")) return false;
      const Variant lighter{.keys = entry.keys, .cipher = "aes128" + entry.cipher.substr(std::strlen("aes128"))};
      return lighter.cipher == target_.cipher || score(lighter) > 0;
    });
    if (ciphers.empty()) return "";
    for (std::size_t runs = 2; runs <= kMostRepeats && ciphers.size() > 1; ++runs) {
      repeat(ciphers, runs, 2 * kReserve, [] { return false; });
      rank(ciphers);
      const double bar = score(ciphers.front()) / kWorthwhile;
      std::erase_if(ciphers, [&](const Variant& entry) { return score(entry) < bar; });
    }
    const Variant& best = ciphers.front();
    const auto gains = [&] { return score(best) >= kWorthwhile * median(rates(plain)); };
    repeat({plain}, kLeastConfirmations, kReserve, gains);  // one lucky plain run must not hide a gain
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
    flow.speedup = compare_rates(counted_rates(found_.runs, plain), counted_rates(found_.runs, tuned)).speedup;
  }

  const Target& target_;
  const Capabilities& capabilities_;
  Runner& runner_;
  Findings found_;
};

}  // namespace

Variant Findings::recommendation() const {
  Variant all{.keys = upload.keys, .cipher = cipher};
  if (download) all.keys.insert(all.keys.end(), download->keys.begin(), download->keys.end());
  return all;
}

Findings search(const Target& target, const Capabilities& capabilities, Runner& runner) {
  return Search(target, capabilities, runner).find();
}

Keys candidate_keys(const Run& plain, const Capabilities& capabilities) {
  if (!plain.connection) return {};  // the library is not in the process that holds the connection
  const bool clamped = plain.diagnosis.cause == Cause::buffer && !plain.diagnosis.far_end;
  Keys keys;
  if (plain.variant.flow == Flow::upload) {
    keys = {kForceNagle};
    if (!tolerates_loss(plain.evidence.sample.congestion)) keys.emplace_back(kBbr);
    if (IPTOS_DSCP(plain.evidence.sample.tos) != 0)
      keys.emplace(plain.diagnosis.cause == Cause::loss ? keys.begin() + 1 : keys.end(), kNoMarking);
  }
  if (clamped) keys.emplace_back(plain.variant.flow == Flow::upload ? kLargeSendBuffer : kLargeReceiveBuffer);
  std::erase_if(keys, [&capabilities](const std::string& key) { return capabilities.refused.contains(key); });
  return keys;
}

bool delays_the_line(const Run& run) {
  return contains(map_each(remedies_for(run.diagnosis), &Remedy::action), kBackground);
}

}  // namespace nagle::tune
