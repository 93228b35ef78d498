#include "commands/commands.hpp"
#include "support/failure.hpp"

namespace nagle {

int measure_command(const MeasureOptions& /*options*/) { throw Failure("measure is not built yet"); }

}  // namespace nagle
