#include "commands/commands.hpp"
#include "support/failure.hpp"

namespace nagle {

int tune_command(const TuneOptions& /*options*/) { throw Failure("tune is not built yet"); }

}  // namespace nagle
