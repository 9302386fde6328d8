// The recurrent product, its weight gradient, and sums over the batch. All accumulate in float.
#include "lanes.hpp"

namespace snnref {

// A matrix that is read one element at a time: a[m, k] is data[m * down + k * across].
template <typename T> struct Strided {
  const T *data;
  unsigned down, across;
};

constexpr unsigned kBand = 4; // the rows of a product that share each load

// Hands `finish` one group of each of rows [top, top + rows) of a @ b.
template <typename T, typename Finish>
SNNREF_INLINE void multiplyBand(Strided<T> a, const T *b, unsigned depth, unsigned width,
                                unsigned top, unsigned rows, Group group, Finish finish) {
  Floats sums[kBand] = {};
  for (unsigned k = 0; k < depth; ++k) {
    const Floats row = load(b, group.shifted(k * width));
#pragma unroll
    for (unsigned m = 0; m < kBand; ++m)
      if (m < rows)
        sums[m] += static_cast<float>(a.data[(top + m) * a.down + k * a.across]) * row;
  }
#pragma unroll
  for (unsigned m = 0; m < kBand; ++m)
    if (m < rows)
      finish(group.shifted((top + m) * width), sums[m]);
}

// a @ b is [height, width]. The workers take its bands in turn.
template <typename T, typename Finish>
SNNREF_INLINE void multiply(Strided<T> a, const T *b, unsigned height, unsigned depth,
                            unsigned width, unsigned worker, Finish finish) {
  constexpr unsigned workers = poplar::MultiVertex::numWorkers();
  const unsigned bands = (height + kBand - 1) / kBand;
  unsigned band = worker;
  for (unsigned first = 0; first < width; first += kWidth, band -= bands)
    for (; band < bands; band += workers) {
      const unsigned top = band * kBand, rows = height - top, count = width - first;
      if (rows >= kBand && count >= kWidth) // constant sizes keep the sums in registers
        multiplyBand(a, b, depth, width, top, kBand, {first, kWidth}, finish);
      else
        multiplyBand(a, b, depth, width, top, rows, {first, count < kWidth ? count : kWidth},
                     finish);
    }
}

// out = in @ weights
template <typename T> class Product : public poplar::MultiVertex {
public:
  Read<T> in;         // [batch, depth]
  Read<T> weights;    // [depth, width]
  Written<float> out; // [batch, width]
  unsigned batch, depth, width;

  bool compute(unsigned worker) {
    multiply<T>({&in[0], depth, 1}, &weights[0], batch, depth, width, worker,
                [&](Group group, Floats sum) { store(out, group, sum); });
    return true;
  }
};

// total += transpose(left) @ right
template <typename T> class OuterProduct : public poplar::MultiVertex {
public:
  Read<T> left;         // [batch, height]
  Read<T> right;        // [batch, width]
  Updated<float> total; // [height, width]
  unsigned batch, height, width;

  bool compute(unsigned worker) {
    multiply<T>({&left[0], 1, height}, &right[0], height, batch, width, worker,
                [&](Group group, Floats sum) { store(total, group, load(total, group) + sum); });
    return true;
  }
};

// Done on the tile, because exchange is slow at moving single elements.
template <typename T> class Transpose : public poplar::MultiVertex {
public:
  Read<T> in;     // [height, width]
  Written<T> out; // [width, height]
  unsigned height, width;

  bool compute(unsigned worker) {
    for (const Group group : Share(height, worker))
      for (unsigned column = 0; column < width; ++column)
        for (unsigned row = group.first; row < group.first + group.count; ++row)
          out[column * height + row] = in[row * width + column];
    return true;
  }
};

// out[n] = the sum over r of in[r, n], rounded to T once.
template <typename T> class SumRows : public poplar::MultiVertex {
public:
  Read<float> in; // [rows, out.size()]
  Written<T> out;
  unsigned rows;

  SNNREF_INLINE void sum(Group group) {
    Floats total = {};
    for (unsigned r = 0; r < rows; ++r)
      total += load(in, group.shifted(r * out.size()));
    store(out, group, total);
  }

  bool compute(unsigned worker) {
    const unsigned width = out.size(), aligned = width - width % kGrain;
    for (const Group group : Share(aligned, worker))
      sum(group);
    for (const Group group : Share(width - aligned, worker))
      sum(group.shifted(aligned));
    return true;
  }
};

// Zeroes the totals of an OuterProduct.
template <typename T> class Clear : public poplar::MultiVertex {
public:
  Written<T> out;

  bool compute(unsigned worker) {
    for (const Group group : Share(out.size(), worker))
      store(out, group, all(0));
    return true;
  }
};

template class Clear<float>;
template class Clear<half>;
template class Product<float>;
template class Product<half>;
template class OuterProduct<float>;
template class OuterProduct<half>;
template class Transpose<float>;
template class Transpose<half>;
template class SumRows<float>;
template class SumRows<half>;

} // namespace snnref
