mantissa_layer(core
  SOURCES allocator.cpp device.cpp dims.cpp dtype.cpp file.cpp print.cpp random.cpp scope.cpp tensor.cpp text.cpp view.cpp)
