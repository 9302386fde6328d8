// A graph only records what is done to it. An engine hands that record to the emulator.
#pragma once
#pragma GCC system_header

#include "device.hpp"
#include "program.hpp"

namespace poplar {

namespace detail {
struct Record;
}

enum class CodeletFileType { Auto, CppSource, Object };
enum class VariableMappingMethod { NONE, LINEAR };
enum class ReplicatedStreamMode { REPLICATE, BROADCAST };
enum class SerializationFormat { Binary, JSON };
// A clone has the mapping of its original and an element of its own for each, whatever the method.
enum class TensorCloneMethod {
  PRESERVE_ORDER_AND_ALIASES,
  CREATE_NEW_ORDER,
  PRESERVE_ORDER_UNLESS_ALIASES,
  GATHER_AND_PRESERVE_TILE_ORDER_AND_ALIASES
};

struct replication_factor {
  explicit replication_factor(unsigned count) : count(count) {}
  unsigned count;
};

class FieldRef {
public:
  FieldRef operator[](std::size_t index) const { return {vertex, name, std::ptrdiff_t(index)}; }
  std::size_t vertex;
  std::string name;
  std::ptrdiff_t row; // negative for the whole field
};

class VertexRef {
public:
  FieldRef operator[](const std::string &field) const { return {number, field, -1}; }
  std::size_t getId() const { return number; }
  std::size_t number = -1;
};

class Graph {
  using Shape = ArrayRef<std::size_t>;
  using Name = const std::string &;
  using Debug = const DebugContext &;

public:
  using TileToTensorMapping = std::vector<std::vector<Interval>>;

  class ConnectionDesc {
  public:
    ConnectionDesc(Name field, const Tensor &tensor) : field(field), tensor(tensor) {}
    ConnectionDesc(Name field, ArrayRef<Tensor> rows) : field(field), rows(rows.cloneAsVector()) {}
    template <typename T, typename = detail::IfNumber<T>>
    ConnectionDesc(Name field, T value) : field(field), values(&value, 1) {}

    std::string field;
    Tensor tensor;
    std::vector<Tensor> rows;
    detail::Values values;
  };

  Graph() = default;
  Graph(const Target &target, replication_factor = replication_factor(1));
  Graph(const Device &device, replication_factor r = replication_factor(1))
      : Graph(device.getTarget(), r) {}
  Graph(Graph &&) = default;
  Graph &operator=(Graph &&) = default;

  const Target &getTarget() const { return target; }
  unsigned getReplicationFactor() const { return 1; }
  Graph createVirtualGraph(unsigned tilesPerIPU);
  Graph createVirtualGraph(unsigned lowerTile, unsigned upperTile);
  Graph getTopLevelGraph() const;

  bool addCodelets(Name path, CodeletFileType = CodeletFileType::Auto, Name flags = "",
                   Name targets = "");
  void addCodelets(ArrayRef<std::string> paths, Name flags = "", Name targets = "");
  void addCodelets(std::initializer_list<std::string> paths, Name flags = "", Name targets = "") {
    addCodelets(ArrayRef<std::string>(paths), flags, targets);
  }
  void addCodelets(std::stringstream &source, Name flags = "",
                   CodeletFileType = CodeletFileType::CppSource, Name targets = "");
  bool hasCodelet(Name vertex) const;

  Tensor addVariable(const Type &type, Shape shape, Debug = {});
  Tensor addVariable(const Type &type, Shape shape, VariableMappingMethod, Debug = {});
  Tensor clone(const Type &type, const Tensor &original, Debug = {},
               TensorCloneMethod = TensorCloneMethod::PRESERVE_ORDER_UNLESS_ALIASES);
  Tensor clone(const Tensor &original, Debug debug = {},
               TensorCloneMethod method = TensorCloneMethod::PRESERVE_ORDER_UNLESS_ALIASES) {
    return clone(original.elementType(), original, debug, method);
  }

  template <typename T>
  detail::IfNumber<T, Tensor> addConstant(const Type &type, Shape shape, T value, Debug debug = {}) {
    return constant(type, shape, {&value, 1}, debug);
  }
  template <typename T>
  Tensor addConstant(const Type &type, Shape shape, const T *values, Debug debug = {}) {
    return constant(type, shape, {values, count(shape)}, debug);
  }
  template <typename T>
  Tensor addConstant(const Type &type, Shape shape, ArrayRef<T> values, Debug debug = {}) {
    return constant(type, shape, {values.data(), values.size()}, debug);
  }
  template <typename T, typename A>
  Tensor addConstant(const Type &type, Shape shape, const std::vector<T, A> &all, Debug debug = {}) {
    return constant(type, shape, {all.data(), all.size()}, debug);
  }
  Tensor addConstantHalf(const Type &type, Shape shape, std::uint16_t bits, Debug debug = {}) {
    return constant(type, shape, detail::Values::halves(&bits, 1), debug);
  }
  Tensor addConstantHalf(const Type &type, Shape shape, const std::uint16_t *bits, Debug debug = {}) {
    return constant(type, shape, detail::Values::halves(bits, count(shape)), debug);
  }

  // A place is a tensor, or a field of plain state.
  template <typename T, typename Place>
  detail::IfNumber<T> setInitialValue(const Place &place, T value) {
    initialise(place, {&value, 1});
  }
  template <typename T, typename Place> void setInitialValue(const Place &place, ArrayRef<T> values) {
    initialise(place, {values.data(), values.size()});
  }
  template <typename T, typename Place, typename A>
  void setInitialValue(const Place &place, const std::vector<T, A> &values) {
    initialise(place, {values.data(), values.size()});
  }
  template <typename Place> void setInitialValueHalf(const Place &place, std::uint16_t bits) {
    initialise(place, detail::Values::halves(&bits, 1));
  }
  template <typename Place> void setInitialValueHalf(const Place &place, ArrayRef<std::uint16_t> all) {
    initialise(place, detail::Values::halves(all.data(), all.size()));
  }

  void setTileMapping(const Tensor &tensor, unsigned tile);
  void setTileMapping(const Tensor &tensor, const TileToTensorMapping &mapping);
  TileToTensorMapping getTileMapping(const Tensor &tensor, bool requireComplete = true) const;
  TileToTensorMapping getTileMapping(const Tensor &tensor, bool *isComplete) const;

  ComputeSet addComputeSet(Debug = {});
  VertexRef addVertex(const ComputeSet &set, Name vertexType,
                      ArrayRef<ConnectionDesc> connections = {},
                      SourceLocation = SourceLocation::Current());
  void setTileMapping(VertexRef vertex, unsigned tile);
  void setPerfEstimate(VertexRef vertex, std::uint64_t cycles, std::uint64_t flops = 0);
  void setCycleEstimate(VertexRef vertex, std::uint64_t cycles) { setPerfEstimate(vertex, cycles); }
  void setFieldSize(const FieldRef &field, std::size_t size);
  void connect(const FieldRef &field, const Tensor &tensor);
  void connect(const FieldRef &field, ArrayRef<Tensor> rows);
  template <typename T> detail::IfNumber<T> connect(const FieldRef &field, T value) {
    initialise(field, {&value, 1});
  }

  void createHostWrite(Name handle, const Tensor &tensor, bool rearrangeOnHost = false);
  void createHostRead(Name handle, const Tensor &tensor, bool rearrangeOnHost = false);
  DataStream addHostToDeviceFIFO(Name handle, const Type &type, std::size_t size,
                                 ReplicatedStreamMode = ReplicatedStreamMode::REPLICATE,
                                 const OptionFlags & = {});
  DataStream addDeviceToHostFIFO(Name handle, const Type &type, std::size_t size,
                                 const OptionFlags & = {});
  RemoteBuffer addRemoteBuffer(Name handle, const Type &type, std::size_t size,
                               std::size_t repeats = 1, bool rearrangeOnHost = false,
                               bool optimiseMemory = false);

  // Writes the emulator's serial form, whatever the format.
  void serialize(std::ostream &out, ArrayRef<program::Program> programs, SerializationFormat) const;
  void serialize(std::ostream &out, SerializationFormat format) const { serialize(out, {}, format); }
  // These throw: the emulator draws no graphs.
  void outputVertexGraph(std::ostream &, ArrayRef<program::Program> = {}) const;
  void outputComputeGraph(std::ostream &, ArrayRef<program::Program> = {}) const;

  // The emulator's own.
  detail::Record &record() const;
  Tensor constant(const Type &, Shape, const detail::Values &, Debug);

private:
  std::shared_ptr<detail::Record> shared;
  Target target;
  std::vector<unsigned> tiles; // the top-level graph's number for each of this graph's tiles

  static std::size_t count(Shape shape);
  unsigned topLevelTile(std::size_t tile) const;
  Graph onTiles(std::vector<unsigned> chosen, unsigned tilesPerIPU) const;
  void initialise(const Tensor &, const detail::Values &);
  void initialise(const FieldRef &, const detail::Values &);
};

struct FloatingPointBehaviour {
  FloatingPointBehaviour(bool inv = true, bool div0 = true, bool oflo = true, bool esr = true,
                         bool nanoo = true)
      : inv(inv), div0(div0), oflo(oflo), esr(esr), nanoo(nanoo) {}
  bool inv, div0, oflo, esr, nanoo;
};
void setFloatingPointBehaviour(Graph &, program::Sequence &, const FloatingPointBehaviour &,
                               const DebugContext & = {});
void setStochasticRounding(Graph &, program::Sequence &, bool enable, const DebugContext & = {});
void setHwSeeds(Graph &, const Tensor &seeds, program::Sequence &, const DebugContext & = {});

// Wraps a sequence, and returns the low and high words of the emulator's estimate of its cycles.
Tensor cycleCount(Graph &, program::Sequence &, unsigned tile, SyncType = SyncType::INTERNAL,
                  const DebugContext & = {});
inline Tensor cycleCount(Graph &graph, program::Sequence &timed, unsigned tile,
                         const DebugContext &debug) {
  return cycleCount(graph, timed, tile, SyncType::INTERNAL, debug);
}

} // namespace poplar
