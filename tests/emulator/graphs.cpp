#include <poplar/Vertex.hpp>

using namespace poplar;

template <typename T> class Axpy : public MultiVertex {
public:
  Input<Vector<T, VectorLayout::SPAN, 8>> x;
  InOut<Vector<T>> y;
  const float a;
  bool compute(unsigned worker) {
    for (unsigned i = 0; i < y.size(); ++i)
      if (i / 2 % numWorkers() == worker)
        y[i] += a * x[i];
    return true;
  }
};
template class Axpy<float>;

class Sum : public Vertex {
public:
  Input<Vector<float>> x;
  Output<float> total;
  bool compute() {
    *total = 0;
    for (float value : x)
      *total += value;
    return true;
  }
};

class RowSums : public Vertex {
public:
  Vector<Input<Vector<float>>> rows;
  Vector<Output<float>> totals;
  Vector<float> weights;
  unsigned calls;
  bool compute() {
    ++calls;
    for (unsigned r = 0; r < rows.size(); ++r) {
      totals[r] = calls;
      for (float value : rows[r])
        totals[r] += weights[r] * value;
    }
    return true;
  }
};

class Peek : public Vertex {
public:
  Input<Vector<float>> x;
  Output<float> y;
  const int index;
  bool compute() {
    if (index == -7)
      __builtin_trap();
    while (index == -8) {}
    *y = x[index];
    return true;
  }
};
