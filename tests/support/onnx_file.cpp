#include "support/onnx_file.h"

#include <cstdlib>
#include <fstream>

#include "support/checks.h"

namespace mantissa::test {

OnnxFile read_onnx(const std::filesystem::path& path) {
  const TemporaryFolder folder;
  setenv("DESCRIBE",
         std::filesystem::read_symlink("/proc/self/exe").replace_filename("describe_onnx").c_str(), 1);
  setenv("MODEL", path.c_str(), 1);
  setenv("LISTING", (folder.path() / "listing").c_str(), 1);
  if (std::system(R"("$DESCRIBE" <"$MODEL" >"$LISTING")") != 0) throw Error("ONNX's checker refused ", path);

  OnnxFile file;
  std::ifstream listing(folder.path() / "listing");
  for (std::string key, value; listing >> key && std::getline(listing >> std::ws, value);) {
    if (key == "opset") file.opset = std::stoll(value);
    if (key == "signature") file.signature.push_back(value);
    if (key == "op") file.ops.insert(value);
    if (key == "weight") file.weights.insert(value);
    if (key == "type") file.types.insert(value);
  }
  return file;
}

}  // namespace mantissa::test
