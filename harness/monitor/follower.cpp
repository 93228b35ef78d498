#include "monitor/follower.hpp"

#include <thread>

#include "monitor/borrow.hpp"

namespace nagle {

void Follower::step(Vigilance vigilance) {
  constexpr std::size_t kMostBusy = 80;
  constexpr std::size_t kMostIdle = 48;
  take_final_counters();
  // In this order, an idle one that has gone still has its turn to wait.
  read_some(busy_, kMostBusy);
  read_some(idle_, kMostIdle);
  SocketFinder& finder = registry_.finder();
  const bool may_find = finder.is_worth_a_search() || vigilance == Vigilance::all_sockets ||
                        (vigilance == Vigilance::forks && finder.has_new_pids());
  if (may_find && search_seconds_.remains() && listing_seconds_.remains() && new_connections_.remains()) find_new();
}

/// Takes connections from the front of the queue, and puts each at the back of the queue where it now belongs.
void Follower::read_some(std::list<Connection>& queue, std::size_t most) {
  for (std::size_t left = std::min(most, queue.size()); left > 0; --left) {
    const auto place = queue.begin();
    // One that has gone waits for one more turn, since its final counters come a little later.
    if (place->state >= Connection::State::gone) {
      listener_.ended(*place);
      registry_.remove(queue, place);
      continue;
    }
    registry_.read(*place);
    const bool is_there = place->state < Connection::State::gone;
    if (is_there) listener_.read(*place);
    std::list<Connection>& next = is_there && now() - place->last_traffic > 1s ? idle_ : busy_;
    next.splice(next.end(), queue, place);
  }
}

void Follower::find_new() {
  constexpr auto kThoroughEvery = 10s;
  constexpr Seconds kCostOfAConnection = 60us;
  const bool thorough = now() - last_thorough_search_ >= kThoroughEvery;
  if (thorough) last_thorough_search_ = now();
  const Seconds start = own_cpu();
  Listings listings(registry_.networks());
  double count = 0;
  const std::vector<HeldSocket> found = registry_.search(thorough);
  const std::unordered_set<std::uint64_t> was_unconnected = std::exchange(unconnected_, {});
  const bool has_new_socket = std::ranges::any_of(found, [&](const HeldSocket& held) {
    return !was_unconnected.contains(held.socket.inode) && registry_.with_inode(held.socket.inode) == nullptr;
  });
  const bool may_list = has_new_socket || relisting_seconds_.remains();
  for (const HeldSocket& held : found) {
    if (!new_connections_.remains()) break;
    if (!destroyed_ && (listener_.wants_final_counters || registry_.size() >= SocketFinder::kMany / 2))
      destroyed_.emplace();
    const bool enters =
        held.process.pid != getpid() && (may_list || registry_.with_inode(held.socket.inode) != nullptr);
    Connection* connection = enters ? registry_.enter(held, listings, busy_) : nullptr;
    if (connection == nullptr) unconnected_.insert(held.socket.inode);
    if (connection == nullptr || connection->is_with_owner()) continue;
    const bool is_new = !connection->owner;
    std::tie(connection->owner, connection->descriptor) = std::tie(held.process, held.socket);
    if (!is_new) continue;
    new_connections_.spend(1);
    ++count;
    listener_.read(*connection);
  }
  for (const Process& process : registry_.finder().unreadable())
    listener_.hidden(process, Unreachable(process, EACCES).what());
  for (const auto& [pid, process] : listings.out_of_sight()) listener_.hidden(process, explain_other_network(process));
  (has_new_socket ? listing_seconds_ : relisting_seconds_).spend(listings.cost().count());
  // Work on new connections has its own limit, and a rare search must not hold up those that follow.
  if (!thorough)
    search_seconds_.spend(
        std::max(own_cpu() - start - listings.cost() - count * kCostOfAConnection, Seconds{}).count());
}

void Follower::insist_on_final_counters() {
  std::vector<std::uint64_t> cookies;
  for (const Connection* connection : registry_.all()) {
    if (!connection->has_other_driver) cookies.push_back(connection->cookie);
  }
  if (destroyed_) destroyed_->insist_on(std::move(cookies));
}

void Follower::take_final_counters() {
  if (!destroyed_) return;
  for (const TcpSocket& socket : destroyed_->take()) {
    Connection* connection = registry_.with_cookie(socket.cookie);
    if (connection == nullptr || connection->state == Connection::State::destroyed) continue;
    // A disconnect, such as `idle_timeout`'s, clears the counters.
    if (socket.sample.info.tcpi_segs_in < connection->last.sample.info.tcpi_segs_in) continue;
    // The kernel does not say when it was destroyed, which may be at any time since the last reading.
    Sample sample = connection->last.sample;
    sample.time = socket.sample.time - std::min<Duration>((socket.sample.time - sample.time) / 2, 20ms);
    sample.info = socket.sample.info;
    sample.has_gap = false;
    connection->take(sample);
    connection->timeouts = socket.timeouts;
    registry_.set_state(*connection, Connection::State::destroyed);
  }
}

void Follower::finish() {
  busy_.splice(busy_.end(), idle_);
  for (Connection& connection : busy_) {
    if (connection.state < Connection::State::gone) registry_.read(connection);
  }
  // A kernel thread sends the final counters, a moment after the close. On a busy machine it must wait for a core.
  constexpr auto kLongestWait = 100ms;
  const auto awaited = [this](const Connection& each) {
    return each.state == Connection::State::gone && each.network == registry_.networks().own();
  };
  for (const Time deadline = now() + kLongestWait;; std::this_thread::sleep_for(500us)) {
    const bool is_last_try = now() >= deadline;
    take_final_counters();
    const bool can_come = listener_.wants_final_counters && destroyed_ && destroyed_->is_listening();
    if (is_last_try || !can_come || std::ranges::none_of(busy_, awaited)) break;
  }
  for (; !busy_.empty(); registry_.remove(busy_, busy_.begin())) listener_.ended(busy_.front());
}

}  // namespace nagle
