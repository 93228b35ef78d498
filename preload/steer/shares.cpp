#include "steer/shares.hpp"

#include "runtime/log.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"

namespace nagle::steer {
namespace {

constinit std::atomic<bool> has_missed_page{false};

void warn_of_lost_page(const Settings& policy) {
  for (const Key key : {Key::upload, Key::download}) {
    if (!policy.limits(key)) continue;
    log::warn(key,
              Message::of(option_of(key).name, " holds for each connection, and not for the total: the supervisor's ",
                          "shared memory is out of reach, as in another IPC namespace; start nagle inside it"));
  }
}

}  // namespace

Shares shares_under(const Settings& policy) {
  if (!policy.limits(Key::upload) && !policy.limits(Key::download)) return {};
  const JobPage* page = rules::page();
  if (page == nullptr) {
    if (!process::start().shares.empty() && !has_missed_page.exchange(true)) warn_of_lost_page(policy);
    return {};
  }
  const rules::Totals totals = rules::totals_of(policy);
  return {page->shares.find(totals.upload, now()), page->shares.find(totals.download, now())};
}

}  // namespace nagle::steer
