#include "runtime/rules.hpp"

#include <new>

#include "runtime/log.hpp"
#include "runtime/process.hpp"
#include "runtime/spare_stack.hpp"
#include "sys/pages.hpp"

namespace nagle::rules {
namespace {

/// Connections with equal settings under the same totals share one copy. It is never freed.
struct Shared {
  Settings settings;
  Totals totals;
  KeySet from_profile;                 ///< the keys that a later profile would clear
  const Shared* base;                  ///< what the files and variables alone give; null if that is this
  std::atomic<std::uint32_t> version;  ///< the latest of the changes that is known to lead here
  Shared* next;
};
static_assert(std::is_standard_layout_v<Shared>, "so that its first member leads to it");

const Shared* shared_of(const Settings& settings) {
  return &settings != &kOff.settings ? reinterpret_cast<const Shared*>(&settings) : nullptr;
}

const Settings& settings_in(const Shared* shared) { return shared != nullptr ? shared->settings : kOff.settings; }

/// Once other threads can see it, process::lock guards what is neither constant nor atomic.
struct Loaded {
  Policy policy;
  std::optional<Message> error;
  std::atomic<const Settings*> uniform{nullptr};
  std::atomic<bool> may_buffer{false};
  std::array<Relaxed<bool>, kKeyCount> written{};
  bool may_bind = false;
  const JobPage* page = nullptr;
  Policy* changes = nullptr;
  std::atomic<std::uint32_t> version{0};  ///< of `changes`
  Arena arena;
  Shared* shared = nullptr;
  Resolution resolution;  ///< room for one look-up, which would be large for the host's stack

  /// Of `resolution`. Null if there is no memory.
  const Shared* share(Totals totals, const Shared* base) {
    KeySet from_profile;
    for (std::size_t key = 0; key < kKeyCount; ++key) from_profile[key] = resolution.origins[key].profile != nullptr;
    Shared* found = shared;
    while (found != nullptr && (found->base != base || found->totals != totals || found->from_profile != from_profile ||
                                found->settings != resolution.settings)) {
      found = found->next;
    }
    if (found == nullptr) {
      found = arena.make<Shared>(1).data();
      if (found == nullptr) return nullptr;
      shared = new (found) Shared{resolution.settings, totals, from_profile, base, {0}, shared};
    }
    if (base != nullptr) found->version = version.load();
    return found;
  }

  const Settings& resolve(const Subject& subject) {
    new (&resolution) Resolution(policy.resolve(subject));
    const Shared* base = share({total_id(resolution, Key::upload), total_id(resolution, Key::download)}, nullptr);
    return base != nullptr && changes != nullptr ? amend(base->settings, false) : settings_in(base);
  }

  const Settings& amend(const Settings& old, bool is_open) {
    const Shared* base = shared_of(old);
    if (base == nullptr || changes == nullptr) return old;
    if (base->base != nullptr) base = base->base;
    resolution.settings = base->settings;
    for (std::size_t key = 0; key < kKeyCount; ++key)
      resolution.origins[key] = {{}, base->from_profile[key] ? &kOff : nullptr};
    changes->amend(resolution);
    for (const Option& option : kOptions) {
      Value& value = resolution.settings[option.key];
      if (is_open && stays_on_open_connection(option, old[option.key], value)) value = old[option.key];
    }
    const auto total = [this](Key key, TotalId of_base) {
      const bool is_the_bases =
          resolution.settings.limits(key) && resolution.origins[index_of(key)].place.source.empty();
      return is_the_bases ? of_base : total_id(resolution, key);
    };
    const Shared* amended =
        share({total(Key::upload, base->totals.upload), total(Key::download, base->totals.download)}, base);
    return amended != nullptr ? amended->settings : old;
  }

  void take_note_of(const Policy& layers) {
    for (const Rule* rule = layers.first_rule(); rule != nullptr; rule = rule->next) {
      if (rule->keys.coalesce() == Coalesce::buffer) may_buffer = true;
    }
    const KeySet keys = layers.written();
    for (std::size_t key = 0; key < kKeyCount; ++key) written[key] = written[key] || keys[key];
  }

  /// The new policy is whole before it replaces the old, since another thread may fork at any moment.
  [[gnu::noinline]] void read_changes() {
    ChangesText text;
    const std::optional<std::uint32_t> read = page->read_changes(text);
    void* memory = read && read != version ? map_pages<Policy>() : nullptr;
    if (memory == nullptr) return;
    auto* other = new (memory) Policy;
    if (!add_changes(text, *other)) {
      take_note_of(*other);
      const LockGuard guard(process::lock);
      std::swap(changes, other);
      version = *read;
      if (const Settings* old = uniform) uniform = &amend(*old, false);
    }
    discard(other);
  }

  static void discard(Policy* mapped) {
    if (mapped == nullptr) return;
    mapped->~Policy();
    unmap_pages(mapped);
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
  } else {
    mine->take_note_of(mine->policy);
    if (is_uniform(mine->policy)) mine->uniform = &mine->resolve(with_program({}));
    mine->page = JobPage::attach(process::start().shares);
    if (mine->page != nullptr) mine->read_changes();
  }
  mine->may_bind = mine->policy.may_bind(with_program({}));
  if (Loaded* winner = nullptr; !loaded.compare_exchange_strong(winner, mine)) {
    if (mine->page != nullptr) mine->page->detach();
    Loaded::discard(mine->changes);
    mine->~Loaded();
    unmap_pages(mine);
    return winner;
  }
  if (mine->page != nullptr) version_published = &mine->page->version;
  if (mine->error) {
    const std::string_view more = mine->may_bind ? "; since it names a source or interface, every connect fails" : "";
    log::warn(log::Problem::bad_policy, Text<640>::of(*mine->error, " (no policy is applied", more, ')'));
  }
  return mine;
}

Loaded* load_once() {
  Loaded* known = loaded;
  if (known == nullptr) on_spare_stack([&known] { known = load(); });
  return known;
}

}  // namespace

const Settings* uniform() {
  const Loaded* known = load_once();
  return known != nullptr ? known->uniform.load() : &kOff.settings;
}

bool may_buffer() {
  const Loaded* known = loaded;
  return known != nullptr && known->may_buffer;
}

bool writes(Key key) {
  const Loaded* known = load_once();
  return known != nullptr && known->written[index_of(key)];
}

bool may_bind() {
  const Loaded* known = load_once();
  return known != nullptr && known->may_bind;
}

bool forbids_connecting() {
  const Loaded* known = loaded;
  return known != nullptr && known->may_bind && known->error;
}

const Settings& settings_for(Subject subject) {
  if (const Settings* settings = uniform()) return *settings;
  const KeepErrno keep;
  const LockGuard guard(process::lock);
  return loaded.load()->resolve(with_program(subject));
}

Totals totals_of(const Settings& settings) {
  const Shared* shared = shared_of(settings);
  return shared != nullptr ? shared->totals : Totals{};
}

const JobPage* page() {
  const Loaded* known = loaded;
  return known != nullptr ? known->page : nullptr;
}

// It counts as taken even if it could not be read, or else every later call would try again.
void take_news() {
  version_taken = version_published.load()->load();
  if (page() != nullptr) loaded.load()->read_changes();
}

void repeat_news() { version_taken = UINT32_MAX; }

bool has_changed() {
  const Loaded* known = loaded;
  return known != nullptr && known->version != 0;
}

bool is_outdated(const Settings& settings) {
  const Shared* shared = shared_of(settings);
  return shared != nullptr && shared->version != loaded.load()->version;
}

const Settings& updated(const Settings& settings, bool is_open) {
  const KeepErrno keep;
  const LockGuard guard(process::lock);
  return loaded.load()->amend(settings, is_open);
}

}  // namespace nagle::rules
