#include "cuda/launch/launch.cuh"

// The launchers come first.
#include "cuda/kernels/layer_norm.h"
