// Turns Ctrl-C and its kin into a request to stop, so that a command cleans up before it ends.

#pragma once

#include <stop_token>

namespace quantwire::cli {

// Call it before any thread starts. A second signal ends the process at once.
std::stop_token CatchInterrupts();

// Ends the process by the signal that was caught, if any, as a calling shell expects.
void ExitIfInterrupted();

// Likewise by SIGPIPE, if this thread has written to a pipe that was closed, as `head` closes it.
void ExitIfPipeClosed();

}  // namespace quantwire::cli
