// A test double of the part of Poplar's host API that the bridge uses. It is not the SDK.
//
// A tensor is a plain list of elements, so views here share no logic with the emulator's. A graph
// records what is done to it, and an engine runs that recording on the emulator (device.py).
#pragma once

#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace poplar {

struct poplar_error : std::runtime_error {
  using runtime_error::runtime_error;
};
struct graph_memory_allocation_error : poplar_error {
  using poplar_error::poplar_error;
};

template <typename T> struct ArrayRef {
  const T *first;
  std::size_t count;
  ArrayRef(const T *first, std::size_t count) : first(first), count(count) {}
  ArrayRef(const std::vector<T> &items) : first(items.data()), count(items.size()) {}
  const T *begin() const { return first; }
  const T *end() const { return first + count; }
};

struct Type {
  const char *name;
  std::size_t size;
};
constexpr Type FLOAT{"float", 4}, HALF{"half", 2}, INT{"int", 4}, UNSIGNED_INT{"unsigned", 4},
    SHORT{"short", 2}, UNSIGNED_SHORT{"unsigned_short", 2}, CHAR{"char", 1},
    SIGNED_CHAR{"signed_char", 1}, UNSIGNED_CHAR{"unsigned_char", 1}, LONGLONG{"long_long", 8},
    UNSIGNED_LONGLONG{"unsigned_long_long", 8}, BOOL{"bool", 1};
inline Type typeOf(float) { return FLOAT; }
inline Type typeOf(int) { return INT; }
inline Type typeOf(unsigned) { return UNSIGNED_INT; }
inline Type typeOf(short) { return SHORT; }
inline Type typeOf(unsigned short) { return UNSIGNED_SHORT; }
inline Type typeOf(char) { return CHAR; }
inline Type typeOf(signed char) { return SIGNED_CHAR; }
inline Type typeOf(unsigned char) { return UNSIGNED_CHAR; }
inline Type typeOf(long long) { return LONGLONG; }
inline Type typeOf(unsigned long long) { return UNSIGNED_LONGLONG; }
inline Type typeOf(bool) { return BOOL; }

using Shape = std::vector<std::size_t>;
using Name = const std::string &;

struct Tensor {
  Type type{};
  Shape extents;
  std::shared_ptr<std::vector<std::uint64_t>> elements; // variable << 32 | position

  Type elementType() const { return type; }
  Shape shape() const { return extents; }
  std::size_t numElements() const { return elements->size(); }
  Tensor flatten() const { return reshape(Shape{numElements()}); }
  Tensor reshape(ArrayRef<std::size_t> shape) const;
  Tensor slice(std::size_t begin, std::size_t end, unsigned dimension = 0) const;
  Tensor subSample(unsigned stride, unsigned dimension) const;
  Tensor broadcast(unsigned count, unsigned dimension) const;
  Tensor dimShuffle(ArrayRef<unsigned> permutation) const;
  Tensor operator[](std::size_t index) const;
};
Tensor concat(ArrayRef<Tensor> parts, unsigned dimension);

struct Target {
  unsigned ipus = 1, tiles = 1472;
  bool hardware = false;
  unsigned getNumTiles() const { return ipus * tiles; }
  unsigned getTilesPerIPU() const { return tiles; }
  unsigned getNumWorkerContexts() const { return 6; }
  std::size_t getTypeSize(const Type &type) const { return type.size; }
};

struct ComputeSet {
  std::size_t number;
};
struct FieldRef {
  std::size_t vertex;
  std::string name;
  long row;
  FieldRef operator[](std::size_t index) const { return {vertex, name, long(index)}; }
};
struct VertexRef {
  std::size_t number;
  FieldRef operator[](Name field) const { return {number, field, -1}; }
};

namespace program {
struct Program {
  std::string kind;
  std::size_t number = 0;
  std::vector<Tensor> tensors;
  std::vector<Program> steps;
};
struct Copy : Program {
  Copy(const Tensor &source, const Tensor &destination);
};
struct Execute : Program {
  explicit Execute(ComputeSet set) : Program{"execute", set.number, {}, {}} {}
};
struct Repeat : Program {
  Repeat(unsigned count, const Program &body) : Program{"repeat", count, {}, {body}} {}
};
struct Sequence : Program {
  Sequence() : Program{"sequence", 0, {}, {}} {}
  void add(const Program &step) { steps.push_back(step); }
};
} // namespace program

enum class CodeletFileType { Auto };

class Graph {
public:
  explicit Graph(const Target &target) : target(target) {}
  Graph(const Graph &) = delete;
  const Target &getTarget() const { return target; }

  bool addCodelets(Name path, CodeletFileType, Name flags);
  bool hasCodelet(Name vertex) const;
  Tensor addVariable(const Type &type, ArrayRef<std::size_t> shape, Name name);
  template <typename T>
  Tensor addConstant(const Type &type, ArrayRef<std::size_t> shape, ArrayRef<T> values, Name name) {
    return constant(type, shape, bytes(values), name);
  }
  Tensor addConstantHalf(const Type &, ArrayRef<std::size_t>, const std::uint16_t *, Name);
  void setTileMapping(const Tensor &tensor, unsigned tile);

  ComputeSet addComputeSet(Name name);
  VertexRef addVertex(ComputeSet set, Name vertex);
  void setTileMapping(VertexRef vertex, unsigned tile) { vertices.at(vertex.number).tile = tile; }
  void setPerfEstimate(VertexRef v, std::uint64_t n) { vertices.at(v.number).cycles = n; }
  void setFieldSize(FieldRef field, std::size_t size);
  void connect(FieldRef field, const Tensor &tensor);

  template <typename T, typename = std::enable_if_t<std::is_arithmetic<T>::value>>
  void setInitialValue(FieldRef field, T value) {
    state("value", field, bytes(ArrayRef<T>(&value, 1)));
  }
  template <typename T> void setInitialValue(FieldRef field, ArrayRef<T> values) {
    state("values", field, bytes(values));
  }
  template <typename T> void setInitialValue(const Tensor &tensor, ArrayRef<T> values) {
    initial(tensor, bytes(values));
  }
  void setInitialValueHalf(FieldRef field, std::uint16_t value);
  void setInitialValueHalf(FieldRef field, ArrayRef<std::uint16_t> values);
  void setInitialValueHalf(const Tensor &tensor, ArrayRef<std::uint16_t> values);

  void createHostWrite(Name handle, const Tensor &tensor);
  void createHostRead(Name handle, const Tensor &tensor);

  // The double's own: the recording, in the emulator's serial form.
  std::string record(ArrayRef<program::Program> programs) const;
  const Target target;
  std::uint32_t seed = 0;

private:
  struct Bytes {
    Type type;
    const void *first;
    std::size_t count;
  };
  struct Vertex {
    std::size_t set;
    std::string name, fields;
    long tile = -1, cycles = -1;
    std::map<std::string, std::vector<Tensor>> rows;
  };
  template <typename T> static Bytes bytes(ArrayRef<T> values) {
    return {typeOf(T{}), values.first, values.count};
  }
  Tensor storage(Name kind, const Type &, ArrayRef<std::size_t>, Name name, Name data);
  Tensor constant(const Type &, ArrayRef<std::size_t>, Bytes, Name);
  void initial(const Tensor &, Bytes);
  void state(Name kind, FieldRef, Bytes);
  static std::string data(Bytes);
  std::string tensor(const Tensor &) const;
  std::string step(const program::Program &, std::size_t &count) const;

  mutable std::string text;
  mutable std::size_t tensors = 0;
  std::vector<std::size_t> variables; // the number of each one's flat tensor in `text`
  std::vector<Vertex> vertices;
  std::set<std::string> sources;
  std::size_t computeSets = 0;
};

struct OptionFlags {
  void set(Name option, Name value);
};

struct Device {
  Target target;
  std::size_t number = 0;
  int lock = -1;
  Device(Target target, std::size_t number) : target(target), number(number) {}
  Device(Device &&) = default;
  const Target &getTarget() const { return target; }
  bool attach();
  void detach();
};
enum class TargetType { IPU };
struct DeviceManager {
  static DeviceManager createDeviceManager() { return {}; }
  std::vector<Device> getDevices(TargetType, unsigned ipus) const;
};
struct IPUModel {
  explicit IPUModel(const char *version);
  unsigned numIPUs = 1, tilesPerIPU = 1472;
  bool compileIPUCode = true;
  Device createDevice(OptionFlags = {}, bool accurateHalf = false) const;
};

struct FloatingPointBehaviour {
  FloatingPointBehaviour(bool inv, bool div0, bool oflo, bool esr, bool nanoo)
      : bits(inv | div0 << 1 | oflo << 2 | esr << 3 | nanoo << 4) {}
  unsigned bits;
};
void setFloatingPointBehaviour(Graph &, program::Sequence &, const FloatingPointBehaviour &, Name);
void setHwSeeds(Graph &, const Tensor &seeds, program::Sequence &, Name);
std::string versionString();

class Engine {
public:
  Engine(const Graph &graph, ArrayRef<program::Program> programs, const OptionFlags &);
  ~Engine();
  void load(const Device &device);
  void run(unsigned index);
  void writeTensor(Name handle, const void *begin, const void *end);
  void readTensor(Name handle, void *begin, void *end);

private:
  std::string ask(Name request, Name payload = "");
  std::string recording, numerics;
  const Device *loaded = nullptr;
  std::FILE *from = nullptr, *to = nullptr;
};

} // namespace poplar
