// The supervisor's side of `nagle attach`: it takes requests to change the policy, and answers each.
#pragma once

#include <list>

#include "live/amendments.hpp"
#include "live/job_socket.hpp"
#include "supervise/supervisor.hpp"

namespace nagle {

class JobControl {
 public:
  /// `listener` is from listen_for_job. `title` names the job to a caller, and `program` is the one that it was started
  /// with.
  JobControl(Descriptor listener, Supervisor& supervisor, std::string title, std::string program);
  JobControl(const JobControl&) = delete;
  JobControl& operator=(const JobControl&) = delete;
  ~JobControl();

  /// From now on, a change to the job that this process runs under is a change to this one too.
  void follow_outer_job();

  /// It never waits, and throws nothing: the command must go on.
  void step();

  /// Weakest first.
  [[nodiscard]] const std::vector<std::string>& amendments() const { return amendments_.layers(); }

 private:
  struct Caller {
    Descriptor socket;
    Time deadline;  ///< for its request to come or, once there is a reply, for that to leave
    std::optional<JobReply> reply{};
  };

  void accept_callers();
  /// Returns whether it is done with.
  bool serve(Caller& caller);
  JobReply change(const std::string& request);
  void take_outer_changes();

  Descriptor listener_;
  Supervisor& supervisor_;
  std::string title_;
  std::string program_;
  Amendments amendments_;
  std::list<Caller> callers_;
  const JobPage* outer_ = nullptr;
  std::uint32_t outer_version_ = 0;
  std::vector<std::string> outer_layers_;
};

}  // namespace nagle
