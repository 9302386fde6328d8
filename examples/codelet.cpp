// y = factor * x, shared among the workers of one tile.
#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>

using namespace poplar;

// Workers take turns at `Grain` elements each. A grain of one half is a race: the IPU stores whole
// 32-bit words.
template <typename T, unsigned Grain = 4> class Scale : public MultiVertex {
public:
  Input<Vector<T, VectorLayout::SPAN, 8>> x;
  Output<Vector<T, VectorLayout::ONE_PTR, 8>> y;
  float factor;

  bool compute(unsigned worker) {
    for (unsigned begin = worker * Grain; begin < x.size(); begin += numWorkers() * Grain)
      for (unsigned i = begin; i < begin + Grain && i < x.size(); ++i)
        y[i] = T(factor * float(x[i]));
    return true;
  }
};

template class Scale<half>;
template class Scale<half, 1>;
