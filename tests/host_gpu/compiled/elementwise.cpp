#include "host_gpu/launch.h"

// The launchers come first.
#include "cuda/kernels/batch.h"
#include "cuda/kernels/cells.h"
#include "cuda/kernels/copies.h"
#include "cuda/kernels/creation.h"
#include "cuda/kernels/elementwise.h"
#include "cuda/kernels/embedding.h"
#include "cuda/kernels/indexing.h"
#include "cuda/kernels/pooling.h"
#include "cuda/kernels/resampling.h"
#include "cuda/kernels/update.h"
