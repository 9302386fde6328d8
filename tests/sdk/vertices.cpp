// A vertex with every kind of field, in exact arithmetic.
#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>

using namespace poplar;

template <typename T> class Everything : public Vertex {
public:
  Input<T> one;
  Input<Vector<T>> row, nothing;
  Vector<Input<Vector<T>>> rows;
  Vector<Input<T>> singles;
  InOut<Vector<T>> total;
  T bias;
  int sign;
  bool twice;
  unsigned short pair[2];
  Vector<T> weights;

  bool compute() {
    float sum = float(*one) + float(bias) + float(pair[0] - pair[1]) + nothing.size() + OFFSET;
    for (unsigned r = 0; r < rows.size(); ++r)
      for (unsigned k = 0; k < rows[r].size(); ++k)
        sum += float(r + k) * float(rows[r][k]);
    for (unsigned k = 0; k < singles.size(); ++k)
      sum += float(weights[k]) * float(*singles[k]);
    for (unsigned k = 0; k < total.size(); ++k)
      total[k] = float(total[k]) + sign * (twice ? 2 : 1) * (sum + float(row[k]));
    return true;
  }
};
template class Everything<float>;
template class Everything<half>;

class Narrow : public Vertex {
public:
  Input<Vector<float>> x;
  Output<Vector<half>> y;

  bool compute() {
    for (unsigned k = 0; k < x.size(); ++k)
      y[k] = x[k];
    return true;
  }
};
