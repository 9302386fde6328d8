// PopLibs, as plain vertices. The results are PopLibs', but its speed and its layouts are not.
#pragma once
#pragma GCC system_header

#include "expr.hpp"

#define IPU_EMULATOR_DEBUG const poplar::DebugContext &debug = {}

namespace poputil {

struct poplibs_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

poplar::Graph::TileToTensorMapping
calcLinearTileMapping(const poplar::Graph &, std::vector<std::size_t> shape,
                      unsigned minElementsPerTile, unsigned grainSize, unsigned offset = 0);
poplar::Graph::TileToTensorMapping calcLinearTileMapping(const poplar::Graph &,
                                                         const poplar::Tensor &, unsigned offset = 0);
void mapTensorLinearlyWithOffset(poplar::Graph &, const poplar::Tensor &, unsigned offset = 0);
void mapTensorLinearlyWithOffset(poplar::Graph &, const poplar::Tensor &, unsigned minElementsPerTile,
                                 unsigned grainSize, unsigned offset);
inline void mapTensorLinearly(poplar::Graph &graph, const poplar::Tensor &tensor) {
  mapTensorLinearlyWithOffset(graph, tensor);
}
inline void mapTensorLinearly(poplar::Graph &graph, const poplar::Tensor &tensor,
                              unsigned minElementsPerTile, unsigned grainSize) {
  mapTensorLinearlyWithOffset(graph, tensor, minElementsPerTile, grainSize, 0);
}

poplar::Tensor duplicate(poplar::Graph &, const poplar::Tensor &, poplar::program::Sequence &,
                         IPU_EMULATOR_DEBUG);

template <typename... Arguments>
std::string templateVertex(const std::string &name, const Arguments &...arguments) {
  std::ostringstream text;
  text << std::boolalpha << name;
  const char *before = "<";
  (void)std::initializer_list<int>{(text << before << arguments, before = ",", 0)...};
  return text.str() + (sizeof...(arguments) ? ">" : "");
}

} // namespace poputil

namespace popops {

inline void addCodelets(poplar::Graph &) {}

template <typename T>
void fill(poplar::Graph &graph, const poplar::Tensor &tensor, poplar::program::Sequence &prog,
          T value, IPU_EMULATOR_DEBUG) {
  mapWithOutput(graph, expr::Const(value), {}, tensor, prog, debug);
}
inline void zero(poplar::Graph &graph, const poplar::Tensor &tensor, poplar::program::Sequence &prog,
                 IPU_EMULATOR_DEBUG) {
  fill(graph, tensor, prog, 0, debug);
}

poplar::Tensor cast(poplar::Graph &, const poplar::Tensor &, const poplar::Type &,
                    poplar::program::Sequence &, IPU_EMULATOR_DEBUG);
void castWithOutput(poplar::Graph &, const poplar::Tensor &source, const poplar::Tensor &destination,
                    poplar::program::Sequence &, IPU_EMULATOR_DEBUG);
poplar::program::Program cast(poplar::Graph &, const poplar::Tensor &source,
                              const poplar::Tensor &destination, IPU_EMULATOR_DEBUG);

void scaledAddTo(poplar::Graph &, const poplar::Tensor &a, const poplar::Tensor &b,
                 const detail::Operand &scale, IPU_EMULATOR_TAIL);
void scaledSubtractFrom(poplar::Graph &, const poplar::Tensor &a, const poplar::Tensor &b,
                        const detail::Operand &scale, IPU_EMULATOR_TAIL);

enum class Operation { ADD, MUL, MIN, MAX, LOGICAL_AND, LOGICAL_OR, SQUARE_ADD };
struct ReduceParams {
  ReduceParams(Operation op = Operation::ADD, bool update = false, const poplar::Tensor &scale = {})
      : op(op), update(update), scale(scale) {}
  Operation op;
  bool update;
  poplar::Tensor scale;
};

namespace detail {
using Dims = std::vector<std::size_t>;
// Where the stages of a reduction go: into a program, or into compute sets that others share.
struct Stages {
  Stages(poplar::program::Sequence &prog) : prog(&prog), sets(nullptr) {}
  Stages(std::vector<poplar::ComputeSet> &sets) : prog(nullptr), sets(&sets) {}
  poplar::program::Sequence *prog;
  std::vector<poplar::ComputeSet> *sets;
};
} // namespace detail

void reduceWithOutput(poplar::Graph &, const poplar::Tensor &in, const poplar::Tensor &out,
                      const detail::Dims &dims, const ReduceParams &, detail::Stages,
                      IPU_EMULATOR_DEBUG, const poplar::OptionFlags & = {});
poplar::Tensor reduce(poplar::Graph &, const poplar::Tensor &in, const poplar::Type &outType,
                      const detail::Dims &dims, const ReduceParams &, detail::Stages,
                      IPU_EMULATOR_DEBUG, const poplar::OptionFlags & = {});
inline poplar::Tensor reduce(poplar::Graph &graph, const poplar::Tensor &in, const detail::Dims &dims,
                             const ReduceParams &params, detail::Stages stages, IPU_EMULATOR_DEBUG,
                             const poplar::OptionFlags & = {}) {
  return reduce(graph, in, in.elementType(), dims, params, stages, debug);
}

struct SingleReduceOp {
  SingleReduceOp(const poplar::Tensor &in, const detail::Dims &dims, const ReduceParams &params,
                 const poplar::Type &outType, const std::string &debugName = "")
      : in(in), dims(dims), params(params), outType(outType), debugName(debugName) {}
  SingleReduceOp(const poplar::Tensor &in, const detail::Dims &dims, const ReduceParams &params,
                 const std::string &debugName = "")
      : SingleReduceOp(in, dims, params, in.elementType(), debugName) {}
  poplar::Tensor in;
  detail::Dims dims;
  ReduceParams params;
  poplar::Type outType;
  std::string debugName;
};
// The outputs are made if the list is empty.
void reduceMany(poplar::Graph &, const std::vector<SingleReduceOp> &,
                std::vector<poplar::Tensor> &outputs, IPU_EMULATOR_TAIL);
poplar::Tensor allTrue(poplar::Graph &, const poplar::Tensor &, poplar::program::Sequence &,
                       IPU_EMULATOR_DEBUG);

poplar::Tensor createSliceableTensor(poplar::Graph &, const poplar::Type &, const detail::Dims &shape,
                                     const detail::Dims &dims, const detail::Dims &sizes,
                                     std::size_t minGrainSize = 0, IPU_EMULATOR_DEBUG);
poplar::Tensor createSliceTensor(poplar::Graph &, const poplar::Tensor &, const detail::Dims &dims,
                                 const detail::Dims &sizes, std::size_t count, IPU_EMULATOR_DEBUG);
poplar::Tensor dynamicSlice(poplar::Graph &, const poplar::Tensor &, const poplar::Tensor &offset,
                            const detail::Dims &dims, const detail::Dims &sizes, IPU_EMULATOR_TAIL);
void dynamicUpdate(poplar::Graph &, const poplar::Tensor &, const poplar::Tensor &part,
                   const poplar::Tensor &offset, const detail::Dims &dims, const detail::Dims &sizes,
                   IPU_EMULATOR_TAIL);

using CountedLoopBodyType = std::function<poplar::program::Program(const poplar::Tensor &)>;
poplar::program::Sequence countedLoop(poplar::Graph &, std::size_t begin, std::size_t end,
                                      std::size_t step, const CountedLoopBodyType &,
                                      IPU_EMULATOR_DEBUG);
inline poplar::program::Sequence countedLoop(poplar::Graph &graph, std::size_t count,
                                             const CountedLoopBodyType &body, IPU_EMULATOR_DEBUG) {
  return countedLoop(graph, 0, count, 1, body, debug);
}

} // namespace popops

namespace poplin {

inline void addCodelets(poplar::Graph &) {}
struct PlanningCache {};
namespace matmul {
using poplin::PlanningCache;
}

poplar::Tensor matMul(poplar::Graph &, const poplar::Tensor &a, const poplar::Tensor &b,
                      poplar::program::Sequence &, const poplar::Type &outType, IPU_EMULATOR_DEBUG,
                      const poplar::OptionFlags & = {}, PlanningCache * = nullptr);
inline poplar::Tensor matMul(poplar::Graph &graph, const poplar::Tensor &a, const poplar::Tensor &b,
                             IPU_EMULATOR_TAIL, PlanningCache * = nullptr) {
  return matMul(graph, a, b, prog, a.elementType(), debug);
}

} // namespace poplin

namespace poprand {

inline void addCodelets(poplar::Graph &) {}

// Both ends are included. The bits are the emulator's, and not the hardware's.
poplar::Tensor uniform(poplar::Graph &, const poplar::Tensor *seed, std::uint32_t seedModifier,
                       const poplar::Tensor &reference, const poplar::Type &, double low,
                       double high, poplar::program::Sequence &, IPU_EMULATOR_DEBUG);

} // namespace poprand

namespace popnn {

inline void addCodelets(poplar::Graph &) {}

enum class NonLinearityType { SIGMOID, RELU, TANH, SOFTMAX, SOFTMAX_STABLE };
void nonLinearityInPlace(poplar::Graph &, NonLinearityType, const poplar::Tensor &,
                         poplar::program::Sequence &, IPU_EMULATOR_DEBUG);
poplar::Tensor nonLinearity(poplar::Graph &, NonLinearityType, const poplar::Tensor &,
                            poplar::program::Sequence &, IPU_EMULATOR_DEBUG);

enum LossType { SUM_SQUARED_LOSS, CROSS_ENTROPY_LOSS };
poplar::program::Program calcLoss(poplar::Graph &, const poplar::Tensor &outputs,
                                  const poplar::Tensor &labels, const poplar::Tensor &loss,
                                  const poplar::Tensor &deltas, const poplar::Tensor &numCorrect,
                                  LossType, IPU_EMULATOR_DEBUG);

namespace rnn {
struct RnnParams {
  RnnParams(poplar::Type dataType, std::size_t batchSize, std::size_t timeSteps,
            std::vector<std::size_t> layerSizes)
      : dataType(dataType), batchSize(batchSize), maxTimeSteps(timeSteps), timeSteps(timeSteps),
        layerSizes(layerSizes) {}
  poplar::Type dataType;
  std::size_t batchSize, maxTimeSteps, timeSteps;
  std::vector<std::size_t> layerSizes;
};
} // namespace rnn

} // namespace popnn
