#include "monitor/monitor.hpp"

#include <sys/stat.h>

#include <thread>

#include "sys/kernel.hpp"

namespace nagle {
namespace {

using State = Connection::State;

/// Nothing unless `fd` is a TCP socket that listens or has begun to connect.
std::optional<TcpSocket> read_socket(int fd) {
  sockaddr_storage address{};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  std::optional<Sample> sample = read_counters(fd);
  if (!sample || TcpState{sample->info.tcpi_state} == TcpState::closed || getsockname(fd, generic, &length) != 0)
    return std::nullopt;
  read_options(fd, *sample);
  TcpSocket socket;
  socket.cookie = kernel::get_option<std::uint64_t>(fd, SOL_SOCKET, SO_COOKIE).value_or(0);
  socket.device = kernel::get_option<std::uint32_t>(fd, SOL_SOCKET, SO_BINDTOIFINDEX).value_or(0);
  socket.local = Endpoint::from(generic, length).value_or(Endpoint{});
  socket.listening = TcpState{sample->info.tcpi_state} == TcpState::listening;
  socket.sample = *sample;
  // Unlike getpeername, this works during the handshake. It wants the exact length.
  if (kernel::call(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERNAME, generic, &length) == 0) {
    socket.peer = Endpoint::from(generic, length).value_or(Endpoint{});
  }
  return socket;
}

Connection connection_of(const TcpSocket& socket) {
  return {socket, std::nullopt, {-1, socket.inode}, {socket.sample}, {socket.sample}, socket.sample.time};
}

auto list_by_inode() {
  std::unordered_map<std::uint64_t, TcpSocket> listing;
  for (const TcpSocket& socket : tcp_sockets()) listing[socket.inode] = socket;
  listing.erase(0);
  return listing;
}

/// Completes the last reading of each connection, which is the first reading too for a new one.
std::list<Connection>& read_cpu(std::list<Connection>& connections) {
  std::unordered_map<pid_t, Seconds> demand;
  for (Connection& connection : connections) {
    if (const std::optional<Process>& owner = connection.owner) {
      if (!demand.contains(owner->pid)) demand[owner->pid] = cpu_demand(owner->pid);
      connection.last.cpu = demand[owner->pid];
    }
    if (connection.first.sample.time == connection.last.sample.time) connection.first = connection.last;
  }
  return connections;
}

bool owner_holds(const Connection& connection) {
  if (!connection.owner) return false;
  struct stat status {};
  const std::string path = fmt::format("/proc/{}/fd/{}", connection.owner->pid, connection.descriptor.fd);
  return stat(path.c_str(), &status) == 0 && status.st_ino == connection.descriptor.inode;
}

Seconds own_cpu() { return read_clock(CLOCK_THREAD_CPUTIME_ID).time_since_epoch(); }

}  // namespace

Evidence evidence_between(const Reading& earlier, const Reading& later, std::string_view program) {
  const Seconds period = later.sample.time - earlier.sample.time;
  // The demand can fall, since a thread that ends takes its waiting time with it.
  const double cpu_share = later.cpu > earlier.cpu ? (later.cpu - earlier.cpu) / period : 0;
  return {later.sample, earlier.sample, period, is_ssh(program), cpu_share, later.trace.since(earlier.trace)};
}

Evidence Connection::evidence() const {
  Evidence evidence = evidence_between(first, last, owner ? owner->name : "");
  evidence.steered = steered;
  return evidence;
}

bool Connection::needs_longer_period() const {
  const double stalls = last.trace.stalls() - first.trace.stalls();
  return stalls > 0 && stalls < kStallsThatCount && last.sample.time - first.sample.time < 1500ms;
}

std::list<Connection>& Monitor::poll() {
  for (auto next = connections_.begin(); next != connections_.end();) {
    const auto place = next++;
    read(*place);
    if (place->state != State::open) remove(connections_, place);
  }
  const Listing listing = borrows_ ? Listing{} : list_by_inode();
  for (const HeldSocket& held : finder_.search(true)) adopt(held, borrows_ ? nullptr : &listing);
  for (const auto& [inode, socket] : listing) {
    if (whole_machine_ && socket.user == getuid() && !socket.listening && !by_inode_.contains(inode))
      add(connection_of(socket));
  }
  return read_cpu(connections_);
}

void Monitor::glance() {
  constexpr std::size_t kMost = 64;
  constexpr std::uint32_t kBusyWithinMs = 2000;
  std::vector<Connection*> busy;
  for (Connection& connection : connections_) {
    const tcp_info& info = connection.last.sample.info;
    if (connection.listed && connection.state == State::open &&
        std::min(info.tcpi_last_data_sent, info.tcpi_last_data_recv) < kBusyWithinMs) {
      busy.push_back(&connection);
    }
  }
  const std::size_t turns = (busy.size() + kMost - 1) / kMost;
  if (turns == 0) return;
  for (std::size_t at = glances_++ % turns; at < busy.size(); at += turns) read(*busy[at]);
}

std::list<Connection>& Monitor::borrow_each() {
  borrows_ = true;
  poll();
  if (!finder_.unreadable().empty()) throw Unreachable(finder_.unreadable().front(), EPERM);
  return connections_;
}

/// Reads the socket from `listing` or, with none, by borrowing it. Null unless it is a new connection.
Connection* Monitor::adopt(const HeldSocket& held, const Listing* listing) {
  if (borrows_ && held.process.pid == getpid()) return nullptr;
  const auto known = by_inode_.find(held.socket.inode);
  Connection* connection = known != by_inode_.end() ? known->second : nullptr;
  const bool is_new = connection == nullptr;
  if (is_new) {
    std::optional<TcpSocket> socket;
    if (listing == nullptr) socket = read_socket(borrow_socket(held.process, held.socket).get());
    if (listing != nullptr && listing->contains(held.socket.inode)) socket = listing->at(held.socket.inode);
    if (!socket) return nullptr;
    if (socket->listening) {
      listening_ports_.insert(socket->local.port);
      finder_.remember(held, false);
      return nullptr;
    }
    socket->inode = held.socket.inode;
    connection = &add(connection_of(*socket));
    connection->borrowed = listing == nullptr;
    connection->listed = listing != nullptr || lookup_.find(*connection);
  }
  if (!steps_ || !owner_holds(*connection)) {
    connection->owner = held.process;
    connection->descriptor = held.socket;
  }
  finder_.remember(held, connection->state == State::open);
  return is_new ? connection : nullptr;
}

Connection& Monitor::add(Connection connection) {
  Connection& added = connections_.emplace_back(std::move(connection));
  by_inode_[added.descriptor.inode] = by_cookie_[added.cookie] = &added;
  return added;
}

void Monitor::remove(std::list<Connection>& queue, Place place) {
  by_inode_.erase(place->descriptor.inode);
  by_cookie_.erase(place->cookie);
  queue.erase(place);
}

void Monitor::set_state(Connection& connection, State state) {
  connection.state = state;
  if (state != State::open && connection.owner) finder_.forget(connection.owner->pid, connection.descriptor);
}

void Monitor::read(Connection& connection) {
  Sample& sample = connection.last.sample;
  const Sample before = sample;
  const std::optional<TcpSocket> socket = connection.listed ? lookup_.find(connection) : std::nullopt;
  if (socket) {
    sample = socket->sample;
    connection.timeouts = socket->timeouts;
    if (connection.borrowed) {
      sample.send_buffer.fixed = before.send_buffer.fixed;
      sample.receive_buffer.fixed = before.receive_buffer.fixed;
    }
    if (socket->inode == 0) set_state(connection, State::draining);
  } else if (connection.listed ||
             !with_socket(connection, [&sample](int fd) { sample = read_counters(fd).value_or(sample); })) {
    set_state(connection, State::gone);
  }
  if (sample.info.tcpi_data_segs_out != before.info.tcpi_data_segs_out ||
      sample.info.tcpi_data_segs_in != before.info.tcpi_data_segs_in) {
    connection.last_traffic = sample.time;
  }
  if (sample.time != before.time) connection.last.trace.add(before, sample);
}

void Monitor::step(const Listener& listener) {
  constexpr std::size_t kMostBusy = 80;
  constexpr std::size_t kMostIdle = 48;
  borrows_ = steps_ = true;
  take_final_counters();
  read_some(idle_, kMostIdle, listener);
  read_some(connections_, kMostBusy, listener);
  if (finder_.is_worth_a_search() && search_seconds_.remains() && new_connections_.remains()) find_new(listener);
}

/// Takes connections from the front of the queue, and puts each at the back of the queue where it now belongs.
void Monitor::read_some(std::list<Connection>& queue, std::size_t most, const Listener& listener) {
  for (std::size_t left = std::min(most, queue.size()); left > 0; --left) {
    const auto place = queue.begin();
    // One that has gone waits for one more turn, since its final counters come a little later.
    if (place->state >= State::gone) {
      listener.ended(*place);
      remove(queue, place);
      continue;
    }
    try {
      read(*place);
    } catch (const Failure&) {
      set_state(*place, State::gone);
    }
    if (place->state < State::gone) listener.read(*place);
    std::list<Connection>& next = place->state < State::gone && now() - place->last_traffic > 1s ? idle_ : connections_;
    next.splice(next.end(), queue, place);
  }
}

void Monitor::find_new(const Listener& listener) {
  constexpr auto kThoroughEvery = 10s;
  constexpr Seconds kCostOfAConnection = 60us;
  const bool thorough = now() - last_thorough_search_ >= kThoroughEvery;
  if (thorough) last_thorough_search_ = now();
  const Seconds start = own_cpu();
  std::optional<Listing> listing;
  double count = 0;
  for (const HeldSocket& held : finder_.search(thorough)) {
    if (!new_connections_.remains()) break;
    if (!destroyed_ && (listener.wants_final_counters || by_cookie_.size() >= SocketFinder::kMany / 2))
      destroyed_.emplace();
    Connection* connection = nullptr;
    try {
      connection = adopt(held, nullptr);
    } catch (const Unreachable& refusal) {
      listener.refused(held.process, refusal);
      if (!listing) listing = list_by_inode();
      connection = adopt(held, &*listing);
    }
    if (connection == nullptr) continue;
    new_connections_.spend(1);
    ++count;
    listener.read(*connection);
  }
  for (const Process& process : finder_.unreadable()) listener.refused(process, Unreachable(process, EPERM));
  // Work on new connections has its own limit, and a rare search must not hold up those that follow.
  if (!thorough) search_seconds_.spend(std::max(own_cpu() - start - count * kCostOfAConnection, Seconds{}).count());
}

void Monitor::take_final_counters() {
  if (!destroyed_) return;
  for (const TcpSocket& socket : destroyed_->take()) {
    const auto known = by_cookie_.find(socket.cookie);
    if (known == by_cookie_.end()) continue;
    Connection& connection = *known->second;
    connection.last.sample.time = socket.sample.time;
    connection.last.sample.info = socket.sample.info;
    connection.timeouts = socket.timeouts;
    set_state(connection, State::destroyed);
  }
}

void Monitor::finish(const Listener& listener) {
  connections_.splice(connections_.end(), idle_);
  for (Connection& connection : connections_) {
    try {
      if (connection.state < State::gone) read(connection);
    } catch (const Failure&) {
      set_state(connection, State::gone);
    }
  }
  // A kernel thread sends the final counters, a moment after the close.
  const auto awaited = [](const Connection& each) { return each.state == State::gone && each.listed; };
  for (int tries = 0; tries < 20; ++tries) {
    take_final_counters();
    if (!listener.wants_final_counters || std::ranges::none_of(connections_, awaited)) break;
    std::this_thread::sleep_for(500us);
  }
  for (; !connections_.empty(); remove(connections_, connections_.begin())) listener.ended(connections_.front());
}

bool Monitor::with_socket(Connection& connection, const std::function<void(int)>& action) {
  if (!connection.owner || connection.state != State::open) return false;
  Descriptor socket = borrow_socket(*connection.owner, connection.descriptor);
  if (!socket) {
    // The program may have moved it to another descriptor, or left it to a child.
    finder_.forget(connection.owner->pid, connection.descriptor);
    std::vector<HeldSocket> holders = finder_.holders_of(connection.descriptor.inode);
    if (holders.empty() && search_seconds_.remains()) {
      const Seconds start = own_cpu();
      holders = finder_.search(by_cookie_.size() < SocketFinder::kMany);
      search_seconds_.spend((own_cpu() - start).count());
    }
    for (const HeldSocket& held : holders) {
      if (socket || held.socket.inode != connection.descriptor.inode) continue;
      socket = borrow_socket(held.process, held.socket);
      if (socket) std::tie(connection.owner, connection.descriptor) = std::tie(held.process, held.socket);
    }
    if (!socket) return false;
  }
  action(socket.get());
  read_options(socket.get(), connection.last.sample);
  connection.borrowed = true;
  return true;
}

void Monitor::update_owner(Connection& connection) {
  if (!owner_holds(connection)) with_socket(connection, [](int) {});
}

Direction Monitor::direction_of(const Connection& connection) const {
  if (listening_ports_.contains(connection.local.port)) return Direction::in;
  // A process that was started for one connection has no listener, so there the ports are all that tells.
  constexpr std::uint16_t kEphemeral = 32768;
  const std::uint16_t local = connection.local.port;
  return local < IPPORT_RESERVED || (local < kEphemeral && connection.peer.port >= kEphemeral) ? Direction::in
                                                                                               : Direction::out;
}

}  // namespace nagle
