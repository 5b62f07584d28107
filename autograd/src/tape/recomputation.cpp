#include "tape/recomputation.h"

#include <map>

#include "guards.h"

#include "mantissa/autograd/checkpoint.h"
#include "mantissa/core/random.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::detail {
namespace {

bool is_computed_in(int block, const Recording& tape, const Source& source) {
  if (source.entry < 0) return false;
  const Recomputation* earlier = tape.entry(source.entry).recomputation.get();
  return earlier != nullptr && earlier->block == block;
}

/// The entries of a block that are `wanted` and those that feed them, each with the last of them to read its
/// outputs.
std::map<int, int> entries_to_run(const Recording& tape, int block, int last, bool Recomputation::*wanted) {
  std::map<int, int> last_readers;
  for (int index = last; index >= block; --index) {
    const Entry& entry = tape.entry(index);
    if (entry.recomputation && (*entry.recomputation).*wanted) last_readers.try_emplace(index, index);
    if (!last_readers.contains(index)) continue;
    for (const Source& source : entry.sources) {
      if (is_computed_in(block, tape, source)) last_readers.try_emplace(source.entry, index);
    }
  }
  return last_readers;
}

Tensors run_again(Entry& entry, Inputs inputs) {
  struct Repeating {
    explicit Repeating(const Rounder& given) : rounder(given) { rounder.set_repeating(true); }
    ~Repeating() { rounder.set_repeating(false); }
    const Rounder& rounder;
  } const repeating(entry.rounder);
  const Tf32Choice tf32(entry.tf32);
  std::optional<RandomReplay> same_draws;
  if (!entry.recomputation->draws.empty())
    same_draws.emplace(RandomDraws{.sequences = entry.recomputation->draws});
  entry.saved.clear();
  ForwardResult result = run_forward(*entry.op, inputs, entry.dtype, entry.rounder, &entry);
  entry.recomputation->is_due = false;
  return std::move(result).all_outputs();
}

}  // namespace

CheckpointedBlock::CheckpointedBlock() {
  const auto lock = context().lock();
  Recording* tape = Tapes().recording();
  if (tape == nullptr || tape->open_block || tape->body_readings) return;
  tape->open_block = tape->size();
  tape_ = tape->weak_from_this();
}

CheckpointedBlock::~CheckpointedBlock() {
  const auto lock = context().lock();
  const std::shared_ptr<Recording> tape = tape_.lock();
  if (!tape) return;
  if (tape->is_open()) end_block(*tape);
  tape->open_block.reset();
}

ForwardResult run_checkpointed(const Recording& tape, Entry& entry, Inputs inputs) {
  entry.recomputation = std::make_unique<Recomputation>();
  Recomputation& kept = *entry.recomputation;
  kept.block = tape.open_block.value_or(0);
  std::vector<uint64_t> versions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_held = inputs[i].defined() && !is_computed_in(kept.block, tape, entry.sources[i]);
    // A buffer may move on before backward.
    const Tensor snapshot = is_held ? tape.journal()->snapshot(inputs[i]) : Tensor();
    kept.inputs.push_back({snapshot.defined() || !is_held ? snapshot : inputs[i]});
    versions.push_back(is_held ? inputs[i].version() : 0);
  }
  const RandomRecorder recorder(kept.draws);
  entry.rounder.expect_repetition();
  ForwardResult result = run_forward(*entry.op, inputs, entry.dtype, entry.rounder, &entry);
  for (size_t i = 0; i < inputs.size(); ++i)
    kept.is_written.push_back(kept.inputs[i].tensor.defined() && inputs[i].version() != versions[i]);
  drop_saved(entry);
  return result;
}

void end_block(Recording& tape) {
  if (!tape.open_block) return;
  const int block = *std::exchange(tape.open_block, tape.size());
  const std::map<int, int> needed = entries_to_run(tape, block, tape.size() - 1, &Recomputation::saves);
  for (int index = block; index < tape.size(); ++index) {
    if (const auto& kept = tape.entry(index).recomputation; kept && !needed.contains(index))
      kept->inputs.clear();
  }
}

void recompute(const Recording& tape, int last) {
  const BareContext bare;
  const int block = tape.entry(last).recomputation->block;
  const std::map<int, int> last_readers = entries_to_run(tape, block, last, &Recomputation::is_due);
  std::map<int, Tensors> outputs;
  for (const auto& [index, last_reader] : last_readers) {
    Entry& entry = tape.entry(index);
    Tensors inputs;
    for (size_t i = 0; i < entry.sources.size(); ++i) {
      const Source& source = entry.sources[i];
      const Tensor& held = entry.recomputation->inputs[i].checked(entry.op->name());
      if (is_computed_in(block, tape, source)) {
        inputs.push_back(outputs.at(source.entry).at(source.output));
      } else {
        inputs.push_back(entry.recomputation->is_written[i] ? ops::clone(held) : held);
      }
    }
    Tensors results = run_again(entry, inputs);
    if (last_reader > index) outputs[index] = std::move(results);
    for (const Source& source : entry.sources) {
      if (outputs.contains(source.entry) && last_readers.at(source.entry) == index)
        outputs.erase(source.entry);
    }
  }
}

void drop_saved(Entry& entry) {
  if (!entry.recomputation) return;
  const auto is_tensor = [](const SavedTensor& saved) { return saved.tensor.defined(); };
  if (!entry.body && std::ranges::none_of(entry.saved, is_tensor)) return;
  entry.saved.clear();
  entry.body.reset();
  entry.recomputation->saves = entry.recomputation->is_due = true;
}

}  // namespace mantissa::detail
