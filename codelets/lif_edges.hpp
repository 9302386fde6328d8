// The edges of the vertices in lif.cpp.
//
// A layer uses only some of its inputs and outputs. The bits of `Edges` say which, and the fields
// `in` and `out` have a row for each of those, in the order of the bits. So no edge is ever empty.
#pragma once

#include "neuron.hpp"
#include "packs.hpp"

namespace snnref {

// The positions of the bits, which follow each Parameter's. ipu_codelets.edges() sets them.
enum Edge : unsigned {
  kV0 = kParameters,
  kI0,
  kSpikes0,
  kX, // [steps, lanes], or one row that is held
  kSpikes,
  kV,
  kH, // the potential that met the threshold, where v is not that
  kI,
  kSavedH, // the forward pass's, which the backward pass reads
  kSavedI,
  kDSpikes,
  kDV,
  kDI,
  kGradX,
  kGradV0,
  kGradI0,
  kGradSpikes0,
  kHeld, // no row: grad_x is one row, the sum over the steps
  kWanted, // no row: from here on, a bit for each Parameter whose gradient is wanted
};

constexpr unsigned between(unsigned first, unsigned last) { return (2u << last) - (1u << first); }
constexpr bool has(unsigned bits, unsigned position) { return (bits >> position & 1) != 0; }

// The bits that give each field its rows.
constexpr unsigned kForwardIn = between(kBeta, kX), kForwardOut = between(kSpikes, kI);
constexpr unsigned kBackwardIn = between(kBeta, kSpikes0) | between(kSavedH, kDI);
constexpr unsigned kBackwardOut = between(kGradX, kGradSpikes0);

template <typename Field> using Rows = poplar::Vector<Field, poplar::VectorLayout::ONE_PTR>;

constexpr unsigned rowOf(unsigned rows, unsigned edge) {
  return __builtin_popcount(rows & ((1u << edge) - 1));
}

// One lane of an edge's first step, or null if the layer does not use that edge.
template <typename Field>
SNNREF_INLINE auto *laneOf(Field &field, unsigned rows, unsigned edge, unsigned lane) {
  return has(rows, edge) ? &field[rowOf(rows, edge)][lane] : nullptr;
}

// A parameter or a starting state: a value for each lane, one for the block, or none.
template <typename Lanes, typename Field>
SNNREF_INLINE typename Lanes::Native steady(const Field &in, unsigned rows, unsigned edge,
                                            unsigned lane, float neutral = 0) {
  if (!has(rows, edge))
    return all<typename Lanes::Native>(neutral);
  const auto &row = in[rowOf(rows, edge)];
  return row.size() == 1 ? all<typename Lanes::Native>(row[0]) : Lanes::load(&row[lane]);
}

// The sum of a field's rows of partial products.
template <unsigned Count, typename Field>
SNNREF_INLINE auto sumOfRows(const Field &rows, unsigned lanes, unsigned lane) {
  auto total = Pack<float, Count>::load(&rows[lane]);
  for (unsigned at = lane + lanes, end = rows.size(); at < end; at += lanes)
    total += Pack<float, Count>::load(&rows[at]);
  return total;
}

} // namespace snnref

// The template arguments, or if Rule is kAtRunTime the fields of the same names.
#define SNNREF_SWITCHES(vertex)                                                                    \
  const unsigned rule = Rule == kAtRunTime ? (vertex).rule : Rule;                                 \
  const unsigned edges = Rule == kAtRunTime ? (vertex).edges : Edges
