#pragma once

#include "mantissa/core/error.h"

namespace mantissa::train {

/// A signal has asked the process to stop. When it comes out of run(), the checkpoint is saved.
class Interrupted : public Error {
 public:
  using Error::Error;
};

/// While one exists, SIGINT, SIGTERM and SIGHUP do not end the process, but are noted for a loop to act on
/// between steps. A signal that throw_if_interrupted() never reported is raised again when the last guard is
/// destroyed.
class InterruptionGuard {
 public:
  InterruptionGuard();
  ~InterruptionGuard();
  InterruptionGuard(const InterruptionGuard&) = delete;
  InterruptionGuard& operator=(const InterruptionGuard&) = delete;
};

bool is_interrupted();
void throw_if_interrupted();

}  // namespace mantissa::train
