#pragma once

// Compiles every kernel. The one file that defines how kernels are launched includes this last.

#undef MANTISSA_LAUNCHES
#define MANTISSA_LAUNCHES(...) template struct __VA_ARGS__;

#include "cuda/kernels/batch.h"
#include "cuda/kernels/elementwise.h"
#include "cuda/kernels/embedding.h"
#include "cuda/kernels/indexing.h"
#include "cuda/kernels/normalization.h"
#include "cuda/kernels/pooling.h"
#include "cuda/kernels/quantize.h"
#include "cuda/kernels/reduce.h"
#include "cuda/kernels/softmax.h"
#include "cuda/kernels/update.h"
