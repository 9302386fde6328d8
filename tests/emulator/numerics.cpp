#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>

#include <ipudef.h>

using namespace poplar;

template <typename From, typename To> class Cast : public Vertex {
public:
  Input<Vector<From>> x;
  Output<Vector<To>> y;
  void compute() {
    for (unsigned i = 0; i < x.size(); ++i)
      y[i] = x[i];
  }
};

template <typename T> class Arithmetic : public Vertex {
public:
  Input<Vector<T, VectorLayout::SPAN, 8>> a, b;
  Output<Vector<T, VectorLayout::SPAN, 8>> sum, product, quotient, chain, wide, lanes;
  void compute() {
#pragma STDC FP_CONTRACT ON
    typedef T Two __attribute__((vector_size(2 * sizeof(T))));
    for (unsigned i = 0; i < a.size(); ++i) {
      sum[i] = a[i] + b[i];
      product[i] = a[i] * b[i];
      quotient[i] = a[i] / b[i];
      chain[i] = a[i] * b[i] - a[i];
      wide[i] = a[i] * 1.00048828126;
    }
    for (unsigned i = 0; i < a.size(); i += 2)
      *(Two *)&lanes[i] = *(const Two *)&a[i] * *(const Two *)&b[i];
  }
};
