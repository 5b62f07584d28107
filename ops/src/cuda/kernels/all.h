#pragma once

#include "cuda/kernels/batch.h"
#include "cuda/kernels/elementwise.h"
#include "cuda/kernels/embedding.h"
#include "cuda/kernels/normalization.h"
#include "cuda/kernels/pooling.h"
#include "cuda/kernels/quantize.h"
#include "cuda/kernels/reduce.h"
#include "cuda/kernels/softmax.h"
#include "cuda/kernels/update.h"
#include "cuda/launch.h"

// Every kernel, for the one file that defines how kernels are launched.

// clang-format off
#define MANTISSA_FOR_EACH_KERNELS(X)                                                              \
  X(Map<float>) X(Map<int64_t>) X(SetScalar<float>) X(SetScalar<int64_t>) X(FillRandom) X(Pad)    \
  X(Pool) X(PoolBackward) X(AssembleBatch) X(AdvanceSchedule) X(UpdateLossScale) X(FillIndices)   \
  X(Dropout) X(NormalizeColumns) X(NormalizationSums) X(Embed) X(SumChains)

#define MANTISSA_TEAM_KERNELS(X)                                                                  \
  X(Sum<float>) X(Sum<int64_t>) X(Extreme<float>) X(Extreme<int64_t>) X(Softmax) X(SoftmaxBackward) \
  X(ClassificationLoss) X(ClassificationLossBackward) X(SumSquares) X(FinishNorm) X(PrepareAdamW) X(Update) \
  X(BlockAmax) X(RoundToFormat) X(NormalizeRows) X(NormalizeRowsBackward) X(ChainIndices)
// clang-format on

#define MANTISSA_INSTANTIATE_FOR_EACH(Kernel) template struct ForEach<Kernel>;
#define MANTISSA_INSTANTIATE_TEAMS(Kernel) template struct Teams<Kernel>;
#define MANTISSA_INSTANTIATE_KERNELS                       \
  MANTISSA_FOR_EACH_KERNELS(MANTISSA_INSTANTIATE_FOR_EACH) \
  MANTISSA_TEAM_KERNELS(MANTISSA_INSTANTIATE_TEAMS)
