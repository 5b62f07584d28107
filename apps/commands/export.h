#pragma once

#include <string>

namespace mantissa::apps {

struct ExportFlags {
  std::string run, onnx;
  bool mixed = false;
};

/// Writes a run's model as an ONNX file.
void export_run(const ExportFlags& flags);

}  // namespace mantissa::apps
