mantissa_layer(nn
  SOURCES init.cpp layers.cpp module.cpp safetensors.cpp state.cpp
  ABOVE autograd
  USES nlohmann_json::nlohmann_json)
