#pragma once

#include "trainers/job.h"
#include "trainers/starting_point.h"

namespace mantissa::apps {

/// The setting that holds the fingerprint of a run's validation set, if it has one.
inline constexpr const char* validation_setting = "validation_data";

/// A resumed run that began without a validation set goes on without one.
data::ValidationOptions validation_options(const TrainFlags& flags, const StartingPoint& start);
/// Throws for flags that need a validation set which the job lacks, or a metric that it does not give.
void check_validation_flags(const TrainFlags& flags, const Job& job);
/// A warning if the weights of --init may have been trained on the samples that --val-fraction holds out.
std::optional<std::string> describe_validation_leak(const TrainFlags& flags, const StartingPoint& start,
                                                    const Job& job);

}  // namespace mantissa::apps
