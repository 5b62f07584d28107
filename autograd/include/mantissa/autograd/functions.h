#pragma once

// Every differentiable function. Each follows the autocast policy in force, and is recorded if a Tape is
// alive.

#include "mantissa/autograd/functions/activations.h"
#include "mantissa/autograd/functions/arithmetic.h"
#include "mantissa/autograd/functions/attention.h"
#include "mantissa/autograd/functions/comparison.h"
#include "mantissa/autograd/functions/dropout.h"
#include "mantissa/autograd/functions/embedding.h"
#include "mantissa/autograd/functions/images.h"
#include "mantissa/autograd/functions/indexing.h"
#include "mantissa/autograd/functions/losses.h"
#include "mantissa/autograd/functions/normalization.h"
#include "mantissa/autograd/functions/products.h"
#include "mantissa/autograd/functions/quantize.h"
#include "mantissa/autograd/functions/rearranging.h"
#include "mantissa/autograd/functions/recurrent.h"
#include "mantissa/autograd/functions/reductions.h"
#include "mantissa/autograd/functions/resampling.h"
#include "mantissa/autograd/functions/shape.h"
#include "mantissa/autograd/functions/softmax.h"
#include "mantissa/autograd/functions/unary.h"
#include "mantissa/ops/creation.h"
