#pragma once

#include <optional>
#include <string>

#include "host_gpu/cudnn/engines.h"

namespace host_gpu::cudnn {

/// A graph for which the real library was asked for engines.
struct Request {
  std::shared_ptr<const Graph> graph;
  std::optional<Notes> launched;  ///< The notes of the engine that was launched for it, if any was.
};

struct RealEngines {
  std::string device;  ///< In cuDNN's JSON.
  std::vector<Request> requests;
};

/// Once this is set, the real library proposes and builds the engines, for that device. None can run, so it
/// suits only a dry run.
inline std::optional<RealEngines>& real_engines() {
  static std::optional<RealEngines> engines;
  return engines;
}

}  // namespace host_gpu::cudnn
