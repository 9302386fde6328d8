// Each class has a fault when Bad is true, on the line that ends with its name, and none otherwise.
#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>
#include <ipudef.h>

using namespace poplar;

template <typename Base, typename T = float, unsigned Align = 1> struct Map : Base {
  Input<Vector<T, VectorLayout::SPAN, Align>> x;
  Output<Vector<T, VectorLayout::SPAN, Align>> y;
  const unsigned n;
  void copy() { std::copy(x.begin(), x.end(), y.begin()); }
};
using One = Map<Vertex>;
using Six = Map<MultiVertex>;

template <bool Bad> struct ReadPast : One {
  void compute() {
    for (unsigned i = 0; i < n; ++i)
      y[i] = x[i + Bad]; // ReadPast
  }
};

template <bool Bad> struct WriteBefore : One {
  void compute() {
    float *out = &y[0];
    for (unsigned i = 0; i < n; ++i)
      out[i - Bad] = x[i]; // WriteBefore
  }
};

template <bool Bad> struct AddToScalar : One {
  Output<float> total;
  void compute() {
    copy();
    if (!Bad)
      total = 0;
    total += 1.0f; // AddToScalar
  }
};

template <bool Bad> struct FarIndex : One {
  void compute() {
    copy();
    y[0] = x[Bad << 20]; // FarIndex
  }
};

template <bool Bad> struct DiscardedRead : One {
  void compute() {
    copy();
    float unused = x.data()[n - 1 + Bad]; // DiscardedRead
  }
};

template <bool Bad> struct Memset : One {
  void compute() {
    std::memset(&y[0], 0, (n + Bad) * sizeof(float)); // Memset
    copy();
  }
};

template <bool Bad> struct InLibrary : One {
  void compute() {
    std::transform(&x[0], &x[n + Bad], &y[0], std::negate<float>()); // InLibrary
    copy();
  }
};

template <bool Bad> struct StackIndex : One {
  void compute() {
    float buffer[12 - Bad];
    for (unsigned i = 0; i < n; ++i)
      buffer[i] = x[i]; // StackIndex
    copy();
  }
};

template <bool Bad> struct StackPointer : One {
  static void fill(float *to) {
    for (int i = 0; i < 4 + Bad; ++i)
      *to++ = 1; // StackPointer
  }
  void compute() {
    std::array<float, 4> buffer;
    fill(buffer.data());
    copy();
  }
};

template <bool Bad> struct StackScalar : One {
  void compute() {
    float single = 0, *pointer = &single;
    pointer[Bad] = 1; // StackScalar
    copy();
  }
};

template <bool Bad> struct StackCopy : One {
  void compute() {
    unsigned bits;
    std::memcpy(&bits, &x[0], 4 << Bad); // StackCopy
    copy();
  }
};

template <bool Bad> struct StackStruct : One {
  void compute() {
    struct {
      float a, b;
    } point;
    (&point.a)[1 + Bad] = 0; // StackStruct
    copy();
  }
};

template <bool Bad> struct StackUnset : One {
  void compute() {
    float buffer[2];
    buffer[0] = 0;
    copy();
    y[0] += buffer[Bad]; // StackUnset
  }
};

template <bool Bad> struct LocalUnset : One {
  void compute() {
    float zero;
    if (n > 100 * Bad)
      zero = 0;
    copy();
    y[0] += zero; // LocalUnset
  }
};

template <bool Bad> struct EarlierPass : One {
  void compute() {
    for (unsigned i = 0; i < n; ++i) {
      float zero;
      if (!Bad || i == 0)
        zero = 0;
      y[i] = x[i] + zero; // EarlierPass
    }
  }
};

template <bool Bad> struct EarlierArray : One {
  void compute() {
    for (unsigned i = 0; i < n; ++i) {
      float zeros[2];
      zeros[Bad && i > 0] = 0;
      y[i] = x[i] + zeros[0]; // EarlierArray
    }
  }
};

template <bool Bad> struct CopyUnset : One {
  void compute() {
    float buffer[16];
    std::memcpy(buffer, &x[0], (n - Bad) * sizeof(float));
    std::memcpy(&y[0], buffer, n * sizeof(float)); // CopyUnset
  }
};

template <bool Bad> struct CopyUnsetTwice : One {
  void compute() {
    float first[16], second[16];
    std::copy(x.begin(), x.end() - Bad, first);
    std::memcpy(second, first, sizeof first);
    std::copy(second, second + n, y.begin()); // CopyUnsetTwice
  }
};

static const float table[3] = {0, 0, 0};
template <bool Bad> struct TableIndex : One {
  void compute() {
    copy();
    y[0] += table[n / 6 + Bad]; // TableIndex
  }
};

template <bool Bad> struct MemberArray : One {
  void compute() {
    for (unsigned i = 0; i < 2 + Bad; ++i)
      scratch[i] = after = 0; // MemberArray
    copy();
  }

private:
  float scratch[2], after;
};

template <bool Bad> struct WriteInput : One {
  void compute() {
    copy();
    *(Bad ? const_cast<float *>(&x[2]) : &y[2]) = x[2]; // WriteInput
  }
};

template <bool Bad> struct ReadOutput : One {
  void compute() {
    for (unsigned i = 0; i < n; ++i) {
      if (!Bad || i != 3)
        y[i] = 0;
      y[i] += x[i]; // ReadOutput
    }
  }
};

template <bool Bad> struct SkipOutput : One {
  void compute() { std::copy(x.begin(), x.end() - Bad, y.begin()); }
};

template <bool Bad> struct SkipHalf : Map<Vertex, half> {
  void compute() { std::copy(x.begin() + Bad, x.end(), y.begin() + Bad); }
};

template <bool Bad> struct WriteWrite : Six {
  void compute(unsigned worker) {
    for (unsigned i = worker; i < n; i += numWorkers() - Bad)
      y[i] = x[i]; // WriteWrite
  }
};

template <bool Bad> struct ReadAfterWrite : Six {
  void compute(unsigned worker) {
    y[worker] = x[worker];
    const unsigned other = Bad && worker == 4 ? 1 : worker;
    y[worker + 6] = x[worker + 6] + 0 * y[other]; // ReadAfterWrite
  }
};

template <bool Bad> struct WriteAfterRead : MultiVertex {
  Input<Vector<float>> x;
  InOut<Vector<float>> y;
  const unsigned n;
  void compute(unsigned worker) {
    for (unsigned i = worker; i < n; i += numWorkers())
      y[i] = x[i] + 0 * y[Bad && i == 2 ? 3 : i]; // WriteAfterRead
  }
};

template <bool Bad> struct SharedWord : Map<MultiVertex, half, 4> {
  void compute(unsigned worker) {
    for (unsigned i = 0; i < n; ++i)
      if (i / (2 - Bad) % numWorkers() == worker)
        y[i] = x[i]; // SharedWord
  }
};

template <bool Bad> struct SharedMember : Six {
  void compute(unsigned worker) {
    for (unsigned i = worker; i < n; i += numWorkers()) {
      held[Bad ? 0 : worker] = x[i]; // SharedMember
      y[i] = held[Bad ? 0 : worker];
    }
  }
  float held[6];
};

template <bool Bad> struct SharedStatic : Six {
  void compute(unsigned worker) {
    static unsigned calls;
    if (worker == 0)
      copy();
    if (Bad || worker == 0)
      calls = worker; // SharedStatic
  }
};

template <bool Bad> struct Misaligned : Map<Vertex, half, 8> {
  void compute() {
    copy();
    const half4 four = *reinterpret_cast<const half4 *>(&x[Bad ? 2 : 4]); // Misaligned
  }
};

template <bool Bad> struct Undeclared : Map<Vertex, float, Bad ? 4 : 8> {
  void compute() {
    this->copy();
    const float2 two = *reinterpret_cast<const float2 *>(&this->x[0]); // Undeclared
  }
};

template <bool Bad> struct Lucky : Map<Vertex, float, Bad ? 4 : 8> {
  void compute() {
    this->copy();
    const float2 two = *reinterpret_cast<const float2 *>(&this->x[2 - Bad]); // Lucky
  }
};

template <bool Bad> struct FromLane : One {
  __attribute__((noinline)) static void put(float *to, const float4 &from) {
    for (unsigned k = 0; k < 4; ++k)
      to[k] = from[k]; // FromLane
  }
  void compute() {
    put(&y[8 + Bad], float4{});
    copy();
  }
};

template <bool Bad> struct OneLane : Map<Vertex, float, 8> {
  void compute() {
    copy();
    y[2] = reinterpret_cast<const float2 *>(&x[2 - Bad])[0][0]; // OneLane
  }
};

template <bool Bad> struct LaneIndex : One {
  void compute() {
    copy();
    const float2 zeros = {};
    y[0] += zeros[n / 12 + Bad]; // LaneIndex
  }
};

template <bool Bad> struct InnerIndex : One {
  void compute() {
    copy();
    float grid[2][3] = {};
    y[0] += grid[0][n / 6 + Bad]; // InnerIndex
  }
};

template <bool Bad> struct TablePointer : One {
  void compute() {
    copy();
    y[0] += std::begin(table)[2 + Bad]; // TablePointer
  }
};

template <bool Bad> struct Wrapped : One {
  void compute() {
    const float *shifted = &x[!Bad];
    for (unsigned i = 0; i < n; ++i)
      y[i] = shifted[i - 1]; // Wrapped
  }
};

template <bool Bad> struct NoValue : One {
  float factor = 1;
  void compute() {
    copy();
    y[0] *= Bad ? factor : 1; // NoValue
  }
};

template <bool Bad> struct Null : One {
  void compute() {
    copy();
    *(Bad ? nullptr : &y[0]) = x[0]; // Null
  }
};

template <bool Bad> struct Divide : One {
  void compute() {
    copy();
    y[0] = x[n / (n - 12 * Bad) - 1]; // Divide
  }
};

template <bool Bad> struct Assert : One {
  void compute() {
    assert(n == 12 + Bad); // Assert
    copy();
  }
};

template <bool Bad> struct Recurse : One {
  unsigned depth(unsigned left) {
    volatile unsigned kept = left;
    return left ? depth(left - !Bad) + kept : 0; // Recurse
  }
  void compute() { depth(n), copy(); }
};

template <bool Bad> struct NoReturn : One {
  bool compute() {
    copy();
    if (!Bad) // NoReturn
      return true;
  }
};

template <bool Bad> struct False : One {
  bool compute() { return copy(), !Bad; }
};

template <bool Bad> struct Hang : One {
  void compute() {
    copy();
    while (Bad) {} // Hang
  }
};

template <int Row, int Column> struct Rows : Vertex {
  Vector<Input<Vector<float>>> rows;
  Output<float> y;
  void compute() { *y = rows[Row][Column]; }
};
