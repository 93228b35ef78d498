// Shares out `upload` and `download` among a command's connections, whoever drives them.
#pragma once

#include <map>
#include <unordered_map>

#include "drive/share_page.hpp"
#include "monitor/connection.hpp"
#include "steer/steering.hpp"

namespace nagle {

class SharedLimits {
 public:
  /// `page` may be null.
  explicit SharedLimits(SharePage* page);

  [[nodiscard]] bool reaches_library() const { return page_ != nullptr; }

  /// From now on the connection counts against the totals that the resolution gives, and no others.
  void assign(const Connection& connection, const Resolution& resolution);
  void remove(const Connection& connection) { members_.erase(connection.cookie); }
  /// Charges the connection's last reading.
  void observe(const Connection& connection);
  /// Works the shares out anew, and publishes them. A total that has long had no connection is forgotten.
  void advance();
  /// From now on each of the library's connections has its limit to itself.
  void withdraw();

  [[nodiscard]] Shares shares_of(const Connection& connection) const;
  /// The kernel lifts a window whenever a burst makes it grow the buffer, so between slow steps one burst feeds the
  /// next.
  [[nodiscard]] bool download_overruns() const;
  /// A limit that the smallest windows cannot hold; null if there is none.
  [[nodiscard]] const RateLimit* exceeded_download() const;

 private:
  struct Total {
    Key key;
    RateLimit limit;
    Time last_use = now();
  };
  struct Side {
    Flow flow;
    RateLimit* limit = nullptr;
  };
  /// Sending, then receiving.
  using Member = std::array<Side, 2>;

  RateLimit* limit_of(const Resolution& resolution, Key key);

  SharePage* page_;
  std::string directory_;  ///< the working one
  std::map<TotalId, Total> totals_;
  std::unordered_map<std::uint64_t, Member> members_;  ///< by cookie
};

}  // namespace nagle
