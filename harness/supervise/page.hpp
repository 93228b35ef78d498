// The supervisor's end of the page that the library reads.
#pragma once

#include "drive/job_page.hpp"
#include "support/environment.hpp"

namespace nagle {

class PagePublisher {
 public:
  PagePublisher();
  PagePublisher(const PagePublisher&) = delete;
  PagePublisher& operator=(const PagePublisher&) = delete;
  ~PagePublisher();

  void announce(EnvironmentChanges& environment) const;
  /// Null if it could not be made. Each of the library's connections then has a limit to itself.
  [[nodiscard]] JobPage* page() const { return page_; }

 private:
  int segment_;
  JobPage* page_ = nullptr;
};

}  // namespace nagle
