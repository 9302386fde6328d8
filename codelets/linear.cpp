// Products, their weight gradients, and sums over the batch. All accumulate in float.
#include "packs.hpp"

namespace snnref {

constexpr unsigned kBand = 4; // the rows of a product that share each load

// One pack of Height rows of out, = or += a @ b. a[m, k] is a[m * down + k * across].
template <unsigned Height, unsigned Count, bool Add, typename T>
SNNREF_INLINE void multiplyBand(const T *a, unsigned down, unsigned across, const T *b, float *out,
                                unsigned depth, unsigned width) {
  using Lanes = Pack<T, Count>;
  using Sums = Pack<float, Count>;
  typename Lanes::Wide first = {}, second = {}, third = {}, fourth = {};
  for (unsigned k = 0; k < depth; ++k, a += across, b += width) {
    const auto row = Lanes::widen(Lanes::load(b));
    first += static_cast<float>(a[0]) * row;
    if constexpr (Height == kBand) {
      second += static_cast<float>(a[down]) * row;
      third += static_cast<float>(a[2 * down]) * row;
      fourth += static_cast<float>(a[3 * down]) * row;
    }
  }
#pragma unroll
  for (unsigned m = 0; m < Height; ++m, out += width) {
    const auto sum = m == 0 ? first : m == 1 ? second : m == 2 ? third : fourth;
    Sums::store(out, Add ? Sums::load(out) + sum : sum);
  }
}

// One pack of a band. The last band may have fewer `rows`.
template <unsigned Count, bool Add, typename T>
SNNREF_INLINE void multiplyRows(const T *a, unsigned down, unsigned across, const T *b, float *out,
                                unsigned rows, unsigned depth, unsigned width) {
  if (rows >= kBand)
    return multiplyBand<kBand, Count, Add>(a, down, across, b, out, depth, width);
  for (unsigned m = 0; m < rows; ++m)
    multiplyBand<1, Count, Add>(a + m * down, down, across, b, out + m * width, depth, width);
}

// a @ b is [height, width]. The workers take its bands in turn, a pack of columns at a time.
template <bool Add, typename T>
SNNREF_INLINE void multiply(const T *a, unsigned down, unsigned across, const T *b, float *out,
                            unsigned height, unsigned depth, unsigned width, unsigned worker) {
  constexpr unsigned workers = poplar::MultiVertex::numWorkers();
  const unsigned bands = (height + kBand - 1) / kBand;
  const unsigned packed = width % kWholeRow<T> == 0 ? width - width % kPack<T> : 0;
  unsigned band = worker;
  for (unsigned first = 0; first < width; first += first < packed ? kPack<T> : 1, band -= bands)
    for (; band < bands; band += workers) {
      const unsigned top = band * kBand, rows = height - top;
      const T *const left = a + top * down;
      float *const to = out + top * width + first;
      if (first < packed)
        multiplyRows<kPack<T>, Add>(left, down, across, b + first, to, rows, depth, width);
      else
        multiplyRows<1, Add>(left, down, across, b + first, to, rows, depth, width);
    }
}

// out = in @ weights
template <typename T> class Product : public poplar::MultiVertex {
public:
  Read<T> in;                     // [batch, depth]
  poplar::Input<Row<T>> weights;  // [depth, width]
  poplar::Output<Row<float>> out; // [batch, width]
  unsigned batch, depth, width;

  bool compute(unsigned worker) {
    multiply<false>(&in[0], depth, 1, &weights[0], &out[0], batch, depth, width, worker);
    return true;
  }
};

// total += in @ weights
template <typename T> class AddProduct : public poplar::MultiVertex {
public:
  Read<T> in;                      // [batch, depth]
  poplar::Input<Row<T>> weights;   // [depth, width]
  poplar::InOut<Row<float>> total; // [batch, width]
  unsigned batch, depth, width;

  bool compute(unsigned worker) {
    multiply<true>(&in[0], depth, 1, &weights[0], &total[0], batch, depth, width, worker);
    return true;
  }
};

// total += transpose(left) @ right
template <typename T> class OuterProduct : public poplar::MultiVertex {
public:
  Read<T> left;                    // [batch, height]
  poplar::Input<Row<T>> right;     // [batch, width]
  poplar::InOut<Row<float>> total; // [height, width]
  unsigned batch, height, width;

  bool compute(unsigned worker) {
    multiply<true>(&left[0], 1, height, &right[0], &total[0], height, batch, width, worker);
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
template class AddProduct<float>;
template class AddProduct<half>;
template class OuterProduct<float>;
template class OuterProduct<half>;
template class Transpose<float>;
template class Transpose<half>;
template class SumRows<float>;
template class SumRows<half>;

} // namespace snnref
