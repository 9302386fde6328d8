// A PopART custom op that puts a serialised graph, and its gradient's, inside a model.
//
// A graph's host writes are the op's inputs, in order, and its host reads are the outputs. Inputs
// are copied into the graph's own variables, so the op neither modifies nor aliases them.
#include "bridge.hpp"

#include <popart/op.hpp>
#include <popart/opmanager.hpp>
#include <popart/opserialiser.hpp>
#include <popart/popx/opx.hpp>
#include <popart/popx/opxmanager.hpp>

#include <fstream>
#include <map>
#include <set>
#include <sstream>

namespace {

const popart::OperatorIdentifier kForward = {"snnref", "Layer", 1};
const popart::OperatorIdentifier kBackward = {"snnref", "LayerGrad", 1};

// The op's attributes. A path is percent-encoded, and named after a digest of all that it holds.
struct Description {
  std::string forward, backward;
  std::vector<std::int64_t> shape; // of every output
  std::string needs; // for each input of the gradient: "in K", "out K" or "grad K"
  std::string gives; // for each output of the gradient, the input that it is the gradient of
};

class GraphOp : public popart::Op {
public:
  GraphOp(const popart::OperatorIdentifier &id, const Settings &settings, const Description &about)
      : Op(id, settings), about(about) {}

  const Description about;

  float getSubgraphValue() const final { return getHighSubgraphValue(); }

  // Ops that agree in these may share their code. Op::appendAttributes calls this too.
  void appendOutlineAttributes(popart::OpSerialiserBase &out) const final {
    Op::appendOutlineAttributes(out);
    out.appendAttribute("forward", about.forward);
    out.appendAttribute("backward", about.backward);
    out.appendAttribute("shape", about.shape);
    out.appendAttribute("needs", about.needs);
    out.appendAttribute("gives", about.gives);
  }
};

class BackwardOp : public GraphOp {
public:
  explicit BackwardOp(const GraphOp &forward)
      : GraphOp(kBackward, forward.getSettings(), forward.about) {
    std::istringstream needs(about.needs), gives(about.gives);
    std::string kind;
    for (int source; needs >> kind >> source;) {
      const int index = sources.size();
      using Type = popart::GradOpInType;
      sources.push_back({index, source,
                         kind == "in" ? Type::In : kind == "out" ? Type::Out : Type::GradOut});
      if (kind == "grad")
        cotangents.insert(index);
    }
    for (int input; gives >> input;) {
      targets[results.size()] = input;
      results.push_back(forward.inInfo(input));
    }
  }

  std::unique_ptr<popart::Op> clone() const final { return std::make_unique<BackwardOp>(*this); }
  void setup() final {
    for (std::size_t k = 0; k < results.size(); ++k)
      outInfo(k) = results[k];
  }
  const std::vector<popart::GradInOutMapper> &gradInputInfo() const final { return sources; }
  const std::map<int, int> &gradOutToNonGradIn() const final { return targets; }
  // An output that does not lead to the loss has no gradient.
  std::set<popart::InIndex> optionalInputs() const final { return cotangents; }

private:
  std::vector<popart::GradInOutMapper> sources;
  std::set<popart::InIndex> cotangents;
  std::map<int, int> targets;
  std::vector<popart::TensorInfo> results;
};

class ForwardOp : public GraphOp {
public:
  using GraphOp::GraphOp;

  std::unique_ptr<popart::Op> clone() const final { return std::make_unique<ForwardOp>(*this); }
  void setup() final {
    for (std::size_t k = 0; k < outTensorCount(); ++k)
      outInfo(k) = popart::TensorInfo(inInfo(0).dataType(), about.shape);
  }
  std::vector<std::unique_ptr<popart::Op>> getGradOps() final {
    std::vector<std::unique_ptr<popart::Op>> gradients;
    if (about.gives != "none")
      gradients.push_back(std::make_unique<BackwardOp>(*this));
    return gradients;
  }
};

class GraphOpx : public popart::popx::Opx {
public:
  GraphOpx(popart::Op *op, popart::popx::Devicex *device) : Opx(op, device) {}

  void grow(poplar::program::Sequence &program) const final {
    const GraphOp &op = getOp<GraphOp>();
    const std::string path =
        ipu_bridge::unquote(op.opid == kForward ? op.about.forward : op.about.backward);
    std::ifstream in(path);
    if (!in)
      throw std::runtime_error("snnref: cannot read the layer's graph from " + path);
    const ipu_bridge::Header header(in);
    const ipu_bridge::Replay replay(graph(), header, in);
    for (std::size_t k = 0; k < replay.writes.size(); ++k) {
      const poplar::Tensor own = replay.writes[k].flatten();
      const bool absent = op.optionalInputs().count(k) && !hasInput(k);
      const poplar::Tensor given = absent ? getConst(own.elementType(), own.shape(), 0, "zeros")
                                          : getInTensor(k).flatten();
      program.add(poplar::program::Copy(given, own));
    }
    program.add(replay.programs.at(0));
    for (std::size_t k = 0; k < replay.reads.size(); ++k)
      if (hasOutput(k))
        setOutTensor(k, replay.reads[k]);
  }
};

std::unique_ptr<popart::Op> create(const popart::OpCreatorInfo &info) {
  auto text = [&](const char *name) {
    return info.attributes.getAttribute<popart::Attributes::String>(name);
  };
  const auto shape = info.attributes.getAttribute<popart::Attributes::Ints>("shape");
  const Description about{text("forward"), text("backward"), shape, text("needs"), text("gives")};
  return std::make_unique<ForwardOp>(info.opid, info.settings, about);
}

const popart::OpDefinition::DataTypes kTypes = {popart::DataType::FLOAT, popart::DataType::FLOAT16};
const popart::OpDefinition kDefinition{
    popart::OpDefinition::Inputs({{"inputs", kTypes}}),
    popart::OpDefinition::Outputs({{"outputs", kTypes}}),
    popart::OpDefinition::Attributes({{"forward", {"*"}},
                                      {"backward", {"*"}},
                                      {"shape", {"*"}},
                                      {"needs", {"*"}},
                                      {"gives", {"*"}}})};
const popart::OpCreator<ForwardOp> kOp({{kForward, kDefinition}},
                                       popart::OpManager::OpFactoryFunc(create), true);
const popart::popx::OpxCreator<GraphOpx> kForwardOpx(kForward), kBackwardOpx(kBackward);

} // namespace
