// The forward pass of a block of lanes.
//
// `h` is the compared potential, which the backward pass needs when `v` is reported after reset.
#include "block.hpp"

namespace snnref {

template <typename Block, typename T>
SNNREF_INLINE State advance(Block &block, const Neuron<T> &neuron, const State &last, Floats input,
                            Column column, unsigned t) {
  const State now = neuron.step(last, input);
  const Floats reported = neuron.report(now);
  column.set(block.spikes, t, now.z);
  column.set(block.v, t, reported);
  column.set(block.i, t, now.i);
  column.set(block.h, t, now.h);
  return neuron.resume(reported, now.i, now.z);
}

// All steps in one call, for lanes that do not depend on each other.
template <typename T> class Forward : public poplar::MultiVertex {
public:
  SNNREF_BLOCK_FIELDS(T);
  Read<T> x;
  Written<T> spikes, v, i, h;

  bool compute(unsigned worker) {
    for (const Group group : Share(lanes, worker)) {
      const Column column = {group, lanes};
      const Neuron<T> neuron = neuronsOf(*this, group);
      State state = startOf(*this, neuron, group);
      for (unsigned t = 0; t < steps; ++t)
        state = advance(*this, neuron, state, column.get(x, t), column, t);
    }
    return true;
  }
};

// One step a call, for a fully recurrent layer. The first of its steps + 1 calls only publishes
// spikes0. Between calls Products turn `published` into `feedback`.
template <typename T> class ForwardStep : public poplar::MultiVertex {
public:
  SNNREF_BLOCK_FIELDS(T);
  Read<T> x;
  Updated<T> spikes, v, i, h;
  Updated<unsigned> clock; // the calls so far, as each worker has counted them
  Read<float> feedback;    // rows of partial products
  Written<T> published;

  bool compute(unsigned worker) {
    const unsigned call = clock[worker]++;
    for (const Group group : Share(lanes, worker)) {
      const Column column = {group, lanes};
      const Neuron<T> neuron = neuronsOf(*this, group);
      State state = call < 2 ? startOf(*this, neuron, group)
                             : neuron.resume(column.get(v, call - 2), column.get(i, call - 2),
                                             column.get(spikes, call - 2));
      if (call != 0) {
        const Floats input = column.get(x, call - 1) + column.sum(feedback);
        state = advance(*this, neuron, state, input, column, call - 1);
      }
      store(published, group, state.spikes);
    }
    return true;
  }
};

template class Forward<float>;
template class Forward<half>;
template class ForwardStep<float>;
template class ForwardStep<half>;

} // namespace snnref
