mantissa_layer(autograd
  SOURCES
    dispatch.cpp parameter.cpp recording.cpp registry.cpp rounder.cpp tape.cpp
    functions/arithmetic.cpp functions/comparison.cpp functions/images.cpp functions/losses.cpp
    functions/operand.cpp functions/products.cpp functions/quantize.cpp functions/reductions.cpp
    functions/shape.cpp functions/softmax.cpp functions/unary.cpp
  ABOVE ops)
