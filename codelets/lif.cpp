// The tuned vertices of a layer of LIF neurons. A lane is one neuron of one sample, a vertex owns a
// block of lanes for the whole sequence, and a trace is that block's [steps, lanes] values.
//
// Rule has the neuron's switches (neuron.hpp), and Edges says which rows `in` and `out` have
// (lif_edges.hpp). So the loop over the steps holds no branch. If Rule is kAtRunTime, the fields
// `rule` and `edges` are read instead: that is slower, but gives the same bits with no new compile.
#include "lif_backward.hpp"
#include "lif_forward.hpp"

namespace snnref {

template <typename T, unsigned Rule, unsigned Edges> class LifForward : public poplar::MultiVertex {
public:
  Rows<poplar::Input<Row<T>>> in;
  Rows<poplar::Output<Row<T>>> out;
  unsigned lanes, steps, rule, edges;

  bool compute(unsigned worker) {
    eachPack<T, ForwardPass<T, Rule, Edges, false>>(*this, worker);
    return true;
  }
};

// For a fully recurrent layer: steps + 1 calls, between which Products turn `published` into
// `feedback`. `out` must have spikes and v, and i if the neuron has a current.
template <typename T, unsigned Rule, unsigned Edges>
class LifForwardStep : public poplar::MultiVertex {
public:
  Rows<poplar::Input<Row<T>>> in;
  Rows<poplar::InOut<Row<T>>> out;
  poplar::Input<Row<float>> feedback; // rows of partial products
  poplar::Output<Row<T>> published;
  Updated<unsigned> clock; // the calls so far, as each worker has counted them
  unsigned lanes, steps, rule, edges;

  bool compute(unsigned worker) {
    eachPack<T, ForwardPass<T, Rule, Edges, true>>(*this, worker, clock[worker]++);
    return true;
  }
};

// The gradients of x and of the starting state.
template <typename T, unsigned Rule, unsigned Edges> class LifBackward : public poplar::MultiVertex {
public:
  Rows<poplar::Input<Row<T>>> in;
  Rows<poplar::Output<Row<T>>> out;
  unsigned lanes, steps, rule, edges;
  float slope;

  bool compute(unsigned worker) {
    eachPack<T, BackwardPass<T, Rule, Edges, false>>(*this, worker);
    return true;
  }
};

// Those, and a row of `sums` for each wanted parameter: its gradient in each lane.
template <typename T, unsigned Rule, unsigned Edges>
class LifBackwardSums : public poplar::MultiVertex {
public:
  Rows<poplar::Input<Row<T>>> in;
  Rows<poplar::Output<Row<T>>> out;
  poplar::Output<Row<float>> sums;
  unsigned lanes, steps, rule, edges;
  float slope;

  bool compute(unsigned worker) {
    eachPack<T, BackwardPass<T, Rule, Edges, true>>(*this, worker);
    return true;
  }
};

// For a fully recurrent layer: steps + 1 calls, between which Products turn `published` into
// `feedback`, and OuterProducts of `published` and `last_spikes` add to the matrix's gradient.
template <typename T, unsigned Rule, unsigned Edges>
class LifBackwardStep : public poplar::MultiVertex {
public:
  Rows<poplar::Input<Row<T>>> in;
  Rows<poplar::InOut<Row<T>>> out;
  poplar::Input<Row<float>> feedback;
  poplar::Output<Row<T>> published, last_spikes;
  poplar::InOut<Row<float>> carry; // the three rows of an Adjoint, and then the rows of sums
  Updated<unsigned> clock;
  unsigned lanes, steps, rule, edges;
  float slope;

  bool compute(unsigned worker) {
    eachPack<T, BackwardStepPass<T, Rule, Edges>>(*this, worker, clock[worker]++);
    return true;
  }
};

// A graph names the instances that it needs in the compiler's flags.
#ifdef SNNREF_FORWARD
template class SNNREF_FORWARD<SNNREF_TYPE, SNNREF_RULE, SNNREF_EDGES>;
#endif
#ifdef SNNREF_BACKWARD
template class SNNREF_BACKWARD<SNNREF_TYPE, SNNREF_RULE, SNNREF_EDGES>;
#endif

} // namespace snnref
