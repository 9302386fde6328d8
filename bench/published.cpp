// The work of the vertices whose cycles on a Mk2 are published, as plain C++ on pairs of floats.
#include <ipudef.h>
#include <poplar/Vertex.hpp>

using Row = poplar::Vector<float, poplar::VectorLayout::SPAN, 8>;

// out = a * x + b * y, for one worker's pairs.
inline void combine(float a, const float *x, float b, const float *y, float *out, unsigned pairs,
                    unsigned worker) {
  const auto *from = reinterpret_cast<const float2 *>(x), *with = reinterpret_cast<const float2 *>(y);
  for (unsigned k = worker; k < pairs; k += poplar::MultiVertex::numWorkers())
    reinterpret_cast<float2 *>(out)[k] = a * from[k] + b * with[k];
}

// x += scale * y
struct ScaledAdd : poplar::MultiVertex {
  poplar::InOut<Row> x;
  poplar::Input<Row> y;
  poplar::Input<float> scale;

  bool compute(unsigned worker) {
    combine(1, &x[0], *scale, &y[0], &x[0], x.size() / 2, worker);
    return true;
  }
};

// x -= first * second * y
struct RowUpdate : poplar::MultiVertex {
  poplar::InOut<Row> x;
  poplar::Input<Row> y;
  poplar::Input<float> first, second;

  bool compute(unsigned worker) {
    combine(1, &x[0], -*first * *second, &y[0], &x[0], x.size() / 2, worker);
    return true;
  }
};

// Turns two rows by an angle.
struct Rotation : poplar::MultiVertex {
  poplar::Input<Row> x, y;
  poplar::Input<float> cosine, sine;
  poplar::Output<Row> new_x, new_y;

  bool compute(unsigned worker) {
    combine(*cosine, &x[0], -*sine, &y[0], &new_x[0], x.size() / 2, worker);
    combine(*sine, &x[0], *cosine, &y[0], &new_y[0], x.size() / 2, worker);
    return true;
  }
};
