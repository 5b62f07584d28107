#pragma once

// The whole public API. Each layer's headers can also be included on their own.

#include "mantissa/amp/autocast.h"
#include "mantissa/amp/loss_scaler.h"
#include "mantissa/amp/plan.h"
#include "mantissa/autograd/functions.h"
#include "mantissa/autograd/observer.h"
#include "mantissa/autograd/parameter.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/core/random.h"
#include "mantissa/data/download.h"
#include "mantissa/data/image_loader.h"
#include "mantissa/models/catalog.h"
#include "mantissa/models/lenet.h"
#include "mantissa/nn/init.h"
#include "mantissa/nn/layers.h"
#include "mantissa/nn/safetensors.h"
#include "mantissa/nn/state.h"
#include "mantissa/ops/runtime.h"
#include "mantissa/train/classification.h"
#include "mantissa/train/run.h"
#include "mantissa/train/trainer.h"
