#include "cuda/launch/launch.cuh"

// The launchers come first.
#include "cuda/kernels/copies.h"
#include "cuda/kernels/embedding.h"
#include "cuda/kernels/pooling.h"
