// What every neuron vertex has in common.
//
// A lane is one neuron of one sample. A vertex owns a block of lanes for the whole sequence, and
// a trace is that block's [steps, lanes] values. An empty edge stands for a neutral input or an
// unwanted output. Fields are shared through macros, as in PopLibs, not through base classes.
#pragma once

#include "neuron.hpp"

// Each edge has one value a lane, or one for the block. `recurrent` weights a self-connection.
#define SNNREF_BLOCK_FIELDS(T)                                                                     \
  snnref::Read<T> beta, threshold, alpha, gain, bias, v_reset, recurrent;                          \
  snnref::Read<T> v0, i0, spikes0;                                                                 \
  unsigned lanes, steps, rule;                                                                     \
  float slope

namespace snnref {

template <typename Edge>
SNNREF_INLINE Floats value(const Edge &edge, Group group, float neutral = 0) {
  if (edge.size() <= 1)
    return all(edge.size() == 0 ? neutral : static_cast<float>(edge[0]));
  return load(edge, group);
}

template <template <typename> class Block, typename T>
SNNREF_INLINE Neuron<T> neuronsOf(const Block<T> &block, Group group) {
  return {block.rule,
          block.slope,
          value(block.beta, group),
          value(block.threshold, group, 1),
          value(block.alpha, group),
          value(block.gain, group, 1),
          value(block.bias, group),
          value(block.v_reset, group),
          value(block.recurrent, group)};
}

template <typename Block, typename T>
SNNREF_INLINE State startOf(const Block &block, const Neuron<T> &neuron, Group group) {
  return neuron.start(value(block.v0, group), value(block.i0, group), value(block.spikes0, group));
}

// One group's column of every trace of a block.
struct Column {
  Group group;
  unsigned lanes;

  // A trace of a single row holds its value at every step.
  template <typename Edge> SNNREF_INLINE Floats get(const Edge &trace, unsigned t) const {
    if (trace.size() == 0)
      return all(0);
    return load(trace, group.shifted(trace.size() == lanes ? 0 : t * lanes));
  }

  SNNREF_INLINE Floats sum(const Read<float> &rows) const {
    Floats total = {};
    for (unsigned offset = 0; offset < rows.size(); offset += lanes)
      total += load(rows, group.shifted(offset));
    return total;
  }

  template <typename Edge> SNNREF_INLINE void set(Edge &trace, unsigned t, Floats values) const {
    if (trace.size() != 0)
      store(trace, group.shifted(t * lanes), values);
  }
};

} // namespace snnref
