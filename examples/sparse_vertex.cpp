// The input current of a layer, as a sum over the neurons that fired. See docs/codelets.md.
#include <poplar/Vertex.hpp>

class Sum : public poplar::Vertex {
public:
  poplar::Input<poplar::Vector<float>> rows; // one row of weights for each source neuron
  poplar::Input<poplar::Vector<unsigned>> ids;
  poplar::Input<unsigned> n;
  poplar::Output<poplar::Vector<float>> current;

  bool compute() {
    const unsigned size = current.size();
    for (unsigned target = 0; target < size; ++target) {
      float total = 0;
      for (unsigned k = 0; k < *n; ++k)
        total += rows[ids[k] * size + target];
      current[target] = total;
    }
    return true;
  }
};
