#include "cuda/launch/launch.cuh"

// The launchers come first.
#include "cuda/kernels/reduce.h"
