#include "cuda/kernels/quantize.h"

#include "cuda/queue.h"

namespace mantissa::ops::cuda {

void block_amax(const Tensor& input, const BlockGrid& blocks, Tensor& result) {
  for_each_team(blocks.blocks(), team_for(blocks.block_rows * blocks.block_columns),
                BlockAmax{address_of(input), input.dtype(), blocks, mutable_data_of<float>(result)});
}

void round_to_format(const RoundingJob& job, Quantized& result) {
  Tensor saturations = job.saturations;
  const std::lock_guard lock(gpu().mutex);
  for_each_team(divide_up(job.input.numel(), RoundToFormat::chunk), TeamSize::block,
                RoundToFormat{.input = address_of(job.input),
                              .result = mutable_address_of(result.values),
                              .input_dtype = job.input.dtype(),
                              .result_dtype = result.values.dtype(),
                              .count = job.input.numel(),
                              .staged_rule = stage(job.rule),
                              .blocks = job.blocks,
                              .amax = data_of<float>(job.amax),
                              .block_amax = data_of<float>(job.block_amax),
                              .scale_apart = mutable_data_of<float>(result.scale),
                              .saturations = mutable_data_of<int64_t>(saturations)});
}

}  // namespace mantissa::ops::cuda
