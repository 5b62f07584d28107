#pragma once

#include "forward_call.h"

// Activation checkpointing. The entries of a block keep the inputs that come from outside it, and drop what
// they save. The walk back has them run again.

namespace mantissa::detail {

/// run_forward() for an entry of the tape's open block.
ForwardResult run_checkpointed(const Recording& tape, Entry& entry, Inputs inputs);

/// Ends the tape's open block, if it has one, and opens the next. Entries that will never run again let go of
/// their inputs.
void end_block(Recording& tape);

/// Gives the entry `last`, and those before it in its block, their saved tensors again.
void recompute(const Recording& tape, int last);

/// Does nothing to an entry outside a block.
void drop_saved(Entry& entry);

}  // namespace mantissa::detail
