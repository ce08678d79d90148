#pragma once

#include "client/local/stop.h"

namespace cleave {

// Has SIGINT and SIGTERM request the returned Stop, which lasts as long as the process.
// A process that then takes more than ten seconds to clean up exits without finishing. Call it
// once.
Stop& StopOnInterrupt();

// 128 plus the number of the signal that came, or 0 if none has.
int InterruptExitStatus();

}  // namespace cleave
