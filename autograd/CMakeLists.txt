mantissa_layer(autograd
  SOURCES
    cast_policy.cpp check.cpp composite.cpp dispatch.cpp forward_call.cpp journal.cpp observer.cpp parameter.cpp
    parameter_audit.cpp registry.cpp rounder.cpp
    tape/backward_call.cpp tape/grad.cpp tape/gradient_sum.cpp tape/gradient_walk.cpp tape/recomputation.cpp
    tape/recording.cpp tape/tape.cpp
  ABOVE ops)
mantissa_unit(autograd functions
  functions/arithmetic.cpp functions/attention.cpp functions/comparison.cpp functions/dropout.cpp
  functions/embedding.cpp functions/gradient_rules.cpp functions/images.cpp functions/indexing.cpp
  functions/losses.cpp functions/normalization.cpp functions/operand.cpp functions/product.cpp
  functions/products.cpp functions/quantize.cpp functions/reductions.cpp functions/shape.cpp functions/softmax.cpp
  functions/unary.cpp)
