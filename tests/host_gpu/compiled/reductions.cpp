#include "host_gpu/launch.h"

// The launchers come first.
#include "cuda/kernels/batch_norm.h"
#include "cuda/kernels/classification.h"
#include "cuda/kernels/layer_norm.h"
#include "cuda/kernels/quantize.h"
#include "cuda/kernels/reduce.h"
