#include "runtime/rules.hpp"

#include <new>

#include "runtime/log.hpp"
#include "runtime/process.hpp"
#include "runtime/spare_stack.hpp"
#include "sys/pages.hpp"

namespace nagle::rules {
namespace {

/// Connections with equal settings under the same totals share one copy.
struct Shared {
  Settings settings;
  Totals totals;
  const Shared* next;
};

struct Loaded {
  Policy policy;
  std::optional<Message> error;
  const Settings* uniform = nullptr;
  bool may_buffer = false;
  bool may_bind = false;
  Arena arena;
  std::atomic<const Shared*> shared{nullptr};
  Resolution resolution;  ///< room for one look-up, which would be large for the host's stack

  const Settings& share(const Resolution& resolved) {
    const Totals totals{total_id(resolved, Key::upload), total_id(resolved, Key::download)};
    for (const Shared* known = shared; known != nullptr; known = known->next) {
      if (known->settings == resolved.settings && known->totals == totals) return known->settings;
    }
    Shared* added = arena.make<Shared>(1).data();
    if (added == nullptr) return kOff.settings;
    added->settings = resolved.settings;
    added->totals = totals;
    added->next = shared;
    shared = added;
    return added->settings;
  }
};

constinit std::atomic<Loaded*> loaded{nullptr};

Subject with_program(Subject subject) {
  subject.program = process::start().program;
  subject.invoked_as = process::start().invoked_as;
  return subject;
}

bool is_uniform(const Policy& policy) {
  for (const Rule* rule = policy.first_rule(); rule != nullptr; rule = rule->next) {
    const Conditions& asks = rule->conditions;
    if (!asks.hosts.empty() || !asks.networks.empty() || !asks.ports.empty() || !asks.directions.empty()) return false;
  }
  return true;
}

/// Files are read with no lock held. Threads that race here each read them, and the first to finish wins.
[[gnu::noinline]] Loaded* load() {
  void* memory = map_pages<Loaded>();
  if (memory == nullptr) return nullptr;
  auto* mine = new (memory) Loaded;
  mine->error = load_layers(process::start().sources, mine->policy);
  if (mine->error) {
    mine->uniform = &kOff.settings;
  } else if (is_uniform(mine->policy)) {
    mine->uniform = &mine->share(mine->policy.resolve(with_program({})));
  }
  for (const Rule* rule = mine->error ? nullptr : mine->policy.first_rule(); rule != nullptr; rule = rule->next) {
    mine->may_buffer |= rule->keys.coalesce() == Coalesce::buffer;
  }
  mine->may_bind = mine->policy.may_bind(with_program({}));
  if (Loaded* winner = nullptr; !loaded.compare_exchange_strong(winner, mine)) {
    mine->~Loaded();
    unmap_pages(mine);
    return winner;
  }
  if (mine->error) {
    const std::string_view more = mine->may_bind ? "; since it names a source or interface, every connect fails" : "";
    log::warn(log::Problem::bad_policy, Text<640>::of(*mine->error, " (no policy is applied", more, ')'));
  }
  return mine;
}

}  // namespace

const Settings* uniform() {
  const Loaded* known = loaded;
  if (known == nullptr) on_spare_stack([&known] { known = load(); });
  return known != nullptr ? known->uniform : &kOff.settings;
}

bool may_buffer() {
  const Loaded* known = loaded;
  return known != nullptr && known->may_buffer;
}

bool may_bind() {
  uniform();
  const Loaded* known = loaded;
  return known != nullptr && known->may_bind;
}

bool forbids_connecting() {
  const Loaded* known = loaded;
  return known != nullptr && known->may_bind && known->error;
}

const Settings& settings_for(Subject subject) {
  if (const Settings* settings = uniform()) return *settings;
  const KeepErrno keep;
  Loaded& known = *loaded;
  const LockGuard guard(process::lock);
  return known.share(*new (&known.resolution) Resolution(known.policy.resolve(with_program(subject))));
}

Totals totals_of(const Settings& settings) {
  for (const Shared* known = loaded.load()->shared; known != nullptr; known = known->next) {
    if (&known->settings == &settings) return known->totals;
  }
  return {};
}

}  // namespace nagle::rules
