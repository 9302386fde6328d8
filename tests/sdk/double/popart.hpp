// A test double of the part of PopART that a custom op uses. It is not the SDK.
#pragma once

#include <poplar/Graph.hpp>

#include <functional>
#include <sstream>

namespace popart {

using InIndex = int;
using OutIndex = int;
using Shape = std::vector<std::int64_t>;
enum class DataType { FLOAT, FLOAT16 };

struct OperatorIdentifier {
  std::string domain, type;
  unsigned version;
  bool operator==(const OperatorIdentifier &other) const { return key() == other.key(); }
  std::string key() const { return domain + "." + type + ":" + std::to_string(version); }
};

struct TensorInfo {
  TensorInfo() = default;
  TensorInfo(DataType type, const Shape &shape) : type(type), shape(shape) {}
  DataType dataType() const { return type; }
  DataType type = DataType::FLOAT;
  Shape shape{-1};
};

enum class GradOpInType { In, Out, GradOut };
struct GradInOutMapper {
  int iGrad, iNonGrad;
  GradOpInType type;
};

struct OpSerialiserBase {
  std::string text;
  void appendAttribute(const std::string &key, const std::string &value) {
    text += key + "=" + value + "\n";
  }
  void appendAttribute(const std::string &key, float value) {
    appendAttribute(key, std::to_string(value));
  }
  void appendAttribute(const std::string &key, const std::vector<std::int64_t> &values) {
    for (std::int64_t value : values)
      appendAttribute(key, std::to_string(value));
  }
};

class Op {
public:
  struct Settings {};
  Op(const OperatorIdentifier &opid, const Settings &settings) : opid(opid), settings(settings) {}
  Op(const Op &other) : Op(other.opid, other.settings) {} // as in PopART, with no tensors
  virtual ~Op() = default;
  virtual std::unique_ptr<Op> clone() const = 0;
  virtual float getSubgraphValue() const = 0;
  virtual void setup() = 0;
  virtual std::vector<std::unique_ptr<Op>> getGradOps() { return {}; }
  virtual const std::vector<GradInOutMapper> &gradInputInfo() const { throw std::logic_error("?"); }
  virtual const std::map<int, int> &gradOutToNonGradIn() const { throw std::logic_error("?"); }
  virtual std::set<InIndex> optionalInputs() const { return {}; }
  virtual bool requiresRandomSeed() const { return false; }
  virtual void appendAttributes(OpSerialiserBase &) const {}
  virtual void appendOutlineAttributes(OpSerialiserBase &) const {}
  float getHighSubgraphValue() const { return 1000; }
  const Settings &getSettings() const { return settings; }
  const TensorInfo &inInfo(InIndex index) const { return ins.at(index); }
  TensorInfo &outInfo(OutIndex index) { return outs.at(index); }
  std::size_t outTensorCount() const { return outs.size(); }

  OperatorIdentifier opid;
  Settings settings;
  std::map<int, TensorInfo> ins, outs;
};

struct Attributes {
  using Float = float;
  using String = std::string;
  using Ints = std::vector<std::int64_t>;
  std::map<std::string, String> strings;
  std::map<std::string, Ints> lists;
  template <typename T> T getAttribute(const std::string &key) const {
    return std::get<const std::map<std::string, T> &>(std::tie(strings, lists)).at(key);
  }
  template <typename T> T getAttribute(const std::string &key, T otherwise) const {
    return strings.count(key) ? std::stof(strings.at(key)) : otherwise;
  }
};
struct OpCreatorInfo {
  OperatorIdentifier opid;
  Op::Settings settings;
  Attributes attributes;
};
struct OpDefinition {
  using DataTypes = std::vector<DataType>;
  struct Port {
    std::string name;
    DataTypes types;
  };
  struct Attribute {
    std::string values;
  };
  using Inputs = std::vector<Port>;
  using Outputs = std::vector<Port>;
  using Attributes = std::map<std::string, Attribute>;
  Inputs inputs;
  Outputs outputs;
  Attributes attributes;
};
using OpDefinitions = std::vector<std::pair<OperatorIdentifier, OpDefinition>>;
struct OpManager {
  using OpFactoryFunc = std::function<std::unique_ptr<Op>(const OpCreatorInfo &)>;
  static std::map<std::string, OpFactoryFunc> &factories();
};
template <typename> struct OpCreator {
  OpCreator(const OpDefinitions &definitions, OpManager::OpFactoryFunc create, bool) {
    for (const auto &definition : definitions)
      OpManager::factories()[definition.first.key()] = create;
  }
};

namespace popx {

struct Devicex {
  poplar::Graph &graph;
  std::map<int, poplar::Tensor> ins, outs; // of the op that is being grown
};

class Opx {
public:
  Opx(Op *op, Devicex *device) : op_p(op), dv_p(device) {}
  virtual ~Opx() = default;
  virtual void grow(poplar::program::Sequence &) const = 0;
  template <typename T> T &getOp() const { return dynamic_cast<T &>(*op_p); }
  template <typename T> void verifyOp(Op *, const OperatorIdentifier &) const { getOp<T>(); }
  poplar::DebugContext debugContext(const std::string &name) const { return name; }
  poplar::Graph &graph() const { return dv_p->graph; }
  bool hasInput(InIndex index) const { return op_p->ins.count(index); }
  bool hasOutput(OutIndex index) const { return op_p->outs.count(index); }
  const poplar::Tensor &getInTensor(InIndex index) const { return dv_p->ins.at(index); }
  void setOutTensor(OutIndex index, const poplar::Tensor &tensor) const;
  poplar::Tensor getConst(const poplar::Type &, const std::vector<std::size_t> &shape, double value,
                          const std::string &name) const;

  Op *op_p;
  Devicex *dv_p;
};

std::map<std::string, std::function<Opx *(Op *, Devicex *)>> &factories();
template <typename T> struct OpxCreator {
  OpxCreator(const OperatorIdentifier &opid) {
    factories()[opid.key()] = [](Op *op, Devicex *device) { return new T(op, device); };
  }
};

} // namespace popx
} // namespace popart
