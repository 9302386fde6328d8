// Correct codelets that use the vertex API in all its forms.
#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <ipu_intrinsics>
#include <numeric>
#include <print.h>

using namespace poplar;

namespace demo {
enum class Op { ADD, MULTIPLY };

template <typename T> class Base : public MultiVertex {
public:
  Input<Vector<T, VectorLayout::SHORT_SPAN, 8>> x;
  Output<Vector<T, VectorLayout::ONE_PTR, 4>> y;
};

#define OPERAND(T) const T operand
template <typename T, Op op, bool negate, unsigned lanes> class Scale : public Base<T> {
public:
  Scale();
  OPERAND(T);
  static constexpr int notAField = 1;
  bool compute(unsigned worker) {
    for (unsigned i = 0; i < this->x.size(); ++i)
      if (i / lanes % this->numWorkers() == worker) {
        const T value = op == Op::ADD ? this->x[i] + operand : this->x[i] * operand;
        this->y[i] = negate ? -value : value;
      }
    return true;
  }
};
template class Scale<half, Op::MULTIPLY, true, 2>;
} // namespace demo

class [[poplar::constraint("elem(*sum) != elem(*count)")]] Scalars : public Vertex {
public:
  Input<float> a;
  Output<float> sum;
  InOut<unsigned> count;
  Output<bool> positive;
  void compute() {
    sum = a;
    sum += *a;
    *count += 1;
    positive = a > 0;
  }
};

class Jagged : public Vertex {
public:
  Input<VectorList<short, VectorListLayout::DELTANELEMENTS>> rows;
  Vector<Output<Vector<int>>, VectorLayout::ONE_PTR> doubled;
  Vector<Output<int>> sums;
  bool compute() {
    for (unsigned r = 0; r != rows.size(); ++r) {
      const auto &row = rows[r];
      sums[r] = std::accumulate(row.begin(), row.end(), 0);
      std::transform(row.begin(), row.end(), doubled[r].begin(), [](int v) { return 2 * v; });
    }
    return true;
  }
};

class State : public SupervisorVertex {
public:
  const Vector<float> weights;
  const unsigned short picks[2];
  std::array<float, 2> offsets;
  const demo::Op op;
  const bool flag;
  Output<Vector<float>> y;
  bool compute() {
    for (unsigned k = 0; k < 2; ++k)
      y[k] = weights[picks[k]] + offsets[k] + 100 * flag + 1000 * int(op);
    return true;
  }
};

// An optimiser would load *total before the loop, which must not count as a read.
class FirstTime : public Vertex {
public:
  Input<Vector<float>> x;
  Output<float> total;
  void compute() {
    for (unsigned i = 0; i < x.size(); ++i) {
      if (i == 0)
        *total = 0;
      *total += x[i];
    }
  }
};

// Finds its alignment at run time, and forms addresses that it never uses.
class Peel : public MultiVertex {
public:
  InOut<Vector<float>> y;
  void compute(unsigned worker) {
    float *at = &y[worker * 1000], *end = &y[y.size()];
    if (at < end && reinterpret_cast<unsigned>(at) % 8) // pointers are 32 bits on the IPU
      *at++ += 1;
    for (; at + 2 <= end; at += 2)
      *reinterpret_cast<float2 *>(at) += 1;
    if (at < end)
      *at += 1;
  }
};

// One worker writes the even halves, while the others only read the odd ones beside them.
class Neighbours : public MultiVertex {
public:
  InOut<Vector<half>> pairs;
  Output<Vector<float>> y;
  void compute(unsigned worker) {
    y[worker] = pairs[1];
    if (worker == 3)
      pairs[0] = 7.5_h;
  }
};

class Lanes : public Vertex {
public:
  Input<Vector<half, VectorLayout::SPAN, 8>> x;
  Output<Vector<half, VectorLayout::SPAN, 8>> y, signs;
  void compute() {
    auto *in = reinterpret_cast<const half4 *>(&x[0]);
    auto *out = reinterpret_cast<half4 *>(&y[0]);
    for (unsigned i = 0; i < x.size() / 4; ++i) {
      const half4 value = ipu::load_postinc(&in, 1);
      ipu::store_postinc(&out, ipu::fmax(value * value, half4{1, 1, 1, 1}), 1);
      for (unsigned lane = 0; lane < 4; ++lane)
        reinterpret_cast<half4 *>(&signs[0])[i][lane] = (value < half4{})[lane];
    }
  }
};

struct Pair {
  float key;
  char tag;
  int spare[5];
};
static float keyOf(Pair pair) { return pair.key; }

// Library calls, partly filled structs, recursion, function pointers and tables.
class Library : public Vertex {
public:
  InOut<Vector<float>> x;
  Output<Vector<int>> exponents;
  Output<float> y;
  static unsigned factorial(unsigned n) {
    unsigned kept[2] = {n, 1};
    return n ? kept[0] * factorial(n - 1) : kept[1];
  }
  void compute() {
    static const float halves[2][2] = {{0.5f, 1.5f}, {2.5f, 3.5f}};
    static int calls;
    std::sort(x.begin(), x.end());
    for (unsigned i = 0; i < x.size(); ++i)
      std::frexp(x[i], &exponents[i]);
    Pair first, second;
    first.key = (&halves[0][0])[x.size() - 1];
    second = first;
    float (*const volatile key)(Pair) = keyOf;
    float low, high;
    std::tie(low, high) = std::minmax({key(second), 9.0f});
    *y = low + factorial(x.size()) + calls++ + std::pow(std::exp(half(0)), 2) + std::min(x.size(), sizeof(char));
  }
};

// Loads a whole vector from a buffer that holds only the tail of a row.
class Tail : public Vertex {
public:
  Input<Vector<half>> x;
  Output<half> last;
  void compute() {
    alignas(8) half buffer[4];
    std::copy(x.begin(), x.end(), buffer);
    const half4 doubled = *reinterpret_cast<half4 *>(buffer) * half(2);
    *last = doubled[x.size() - 1];
  }
};

class Print : public MultiVertex {
public:
  Input<half> x;
  void compute(unsigned worker) {
    if (worker % 5 == 0)
      printf("worker %u has %.1f\n", worker, *x);
  }
};
