mantissa_layer(autograd
  SOURCES
    cast_policy.cpp check.cpp dispatch.cpp journal.cpp observer.cpp parameter.cpp parameter_audit.cpp recording.cpp
    registry.cpp rounder.cpp tape.cpp
  ABOVE ops)
mantissa_unit(autograd functions
  functions/arithmetic.cpp functions/attention.cpp functions/comparison.cpp functions/dropout.cpp
  functions/embedding.cpp functions/images.cpp functions/losses.cpp functions/normalization.cpp
  functions/operand.cpp functions/products.cpp functions/quantize.cpp functions/reductions.cpp
  functions/shape.cpp functions/softmax.cpp functions/unary.cpp)
