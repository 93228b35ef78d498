#include "commands/commands.hpp"
#include "support/failure.hpp"

namespace nagle {

int run_command(const RunOptions& /*options*/) { throw Failure("run is not built yet"); }

}  // namespace nagle
