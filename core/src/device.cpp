#include "mantissa/core/device.h"

#include "mantissa/core/error.h"

namespace mantissa {

std::string to_string(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

bool is_available(Device device) { return device == Device::cpu; }

void require_available(Device device) {
  if (!is_available(device)) {
    throw InputError("cannot use the device ", device, ": this version has no back end for it; use the cpu");
  }
}

}  // namespace mantissa
