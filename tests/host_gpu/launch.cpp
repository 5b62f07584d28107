// Takes the place of launch.cu. Teams, members and elements all run backwards, which no kernel may notice.

#include "cuda/launch.h"

#include <vector>

#include "host_gpu/machine.h"

namespace mantissa::ops::cuda {

struct Team {
  int64_t size;

  template <class Body>
  void for_each(int64_t begin, int64_t end, Body body) const {
    for (int64_t i = end - 1; i >= begin; --i) body(i);
  }

  template <class Body>
  void once(Body body) const {
    body();
  }

  static void add_once(int64_t& counter, int amount) { counter += amount; }

  /// Each member takes every size-th element, and then they combine in a tree.
  template <class Value, class Load, class Combine>
  Value reduce(int64_t begin, int64_t end, Value identity, Load load, Combine combine) const {
    std::vector<Value> partial(size, identity);
    for (int64_t i = begin; i < end; ++i)
      partial[(i - begin) % size] = combine(partial[(i - begin) % size], load(i));
    for (int64_t left = size; left > 1; --left)
      partial[left / 2 - 1] = combine(partial[left - 1], partial[left / 2 - 1]);
    return partial[0];
  }
};

template <class Kernel>
void ForEach<Kernel>::run(GpuStream stream) const {
  host_gpu::submit(stream, [*this] {
    for (int64_t i = count - 1; i >= 0; --i) kernel(i);
  });
}

template <class Kernel>
void Teams<Kernel>::run(GpuStream stream) const {
  host_gpu::require(count > 0, "a launch has at least one block");
  // The old device ignores the size asked for, to show that any other is right too.
  const Team team{host_gpu::is_old() ? 7 : static_cast<int64_t>(size)};
  host_gpu::submit(stream, [*this, team] {
    for (int64_t i = count - 1; i >= 0; --i) kernel(team, i);
  });
}

}  // namespace mantissa::ops::cuda

#include "cuda/kernels/all.h"
