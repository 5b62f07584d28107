#include "run/folder/event_file.h"

namespace mantissa::train {

EventFile::EventFile(const fs::path& /*folder*/) {}

void EventFile::append(const Json& /*line*/) const {}

}  // namespace mantissa::train
