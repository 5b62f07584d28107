#pragma once

#include <cudnn.h>

#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "host_gpu/machine.h"

namespace host_gpu::cudnn {

struct Engine;
struct Graph;

/// What one of cuDNN's descriptors has been given.
struct Record {
  using Name = cudnnBackendAttributeName_t;

  template <class T>
  std::vector<T> all(Name name) const {
    require(values.contains(name), "a descriptor is given each attribute that it needs");
    const std::vector<char>& bytes = values.at(name);
    std::vector<T> found(bytes.size() / sizeof(T));
    std::memcpy(found.data(), bytes.data(), bytes.size());
    return found;
  }
  template <class T>
  T one(Name name) const {
    return all<T>(name).at(0);
  }
  const Record& part(Name name) const {
    require(parts.contains(name), "a descriptor is given each descriptor that it needs");
    return *parts.at(name).at(0);
  }

  cudnnBackendDescriptorType_t type;
  std::map<Name, std::vector<char>> values;
  std::map<Name, std::vector<std::shared_ptr<const Record>>> parts;
  bool is_finalized = false;
  bool lacks_driver = false;  ///< A real plan, whose kernel has been compiled but could not be loaded.

  // These pass from an operation graph to its heuristics, configurations, engines and plans.
  std::shared_ptr<const Graph> graph;
  const Engine* engine = nullptr;
};

}  // namespace host_gpu::cudnn
