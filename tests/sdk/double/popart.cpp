// The double's session: one custom op and its gradient, connected as PopART's autodiff does.
#include "popart.hpp"

namespace popart {

std::map<std::string, OpManager::OpFactoryFunc> &OpManager::factories() {
  static std::map<std::string, OpFactoryFunc> all;
  return all;
}

std::map<std::string, std::function<popx::Opx *(Op *, popx::Devicex *)>> &popx::factories() {
  static std::map<std::string, std::function<Opx *(Op *, Devicex *)>> all;
  return all;
}

void popx::Opx::setOutTensor(OutIndex index, const poplar::Tensor &tensor) const {
  const TensorInfo &info = op_p->outInfo(index);
  if (tensor.shape() != poplar::Tensor::Shape(info.shape.begin(), info.shape.end()) ||
      tensor.elementType().size != (info.type == DataType::FLOAT ? 4u : 2u))
    throw std::runtime_error("an output differs from what setup() promised");
  dv_p->outs[index] = tensor;
}

poplar::Tensor popx::Opx::getConst(const poplar::Type &type, const std::vector<std::size_t> &shape,
                                   double value, const std::string &name) const {
  const poplar::Tensor one = graph().addConstant(type, {1}, value, name);
  graph().setTileMapping(one, 0);
  const auto count = std::accumulate(shape.begin(), shape.end(), 1, std::multiplies<>());
  return one.broadcast(count, 0).reshape(shape);
}

namespace {

struct Session {
  poplar::Graph graph;
  std::vector<poplar::program::Program> programs;

  poplar::Tensor input(const std::string &handle, const TensorInfo &info) {
    const poplar::Type type = info.type == DataType::FLOAT ? poplar::FLOAT : poplar::HALF;
    const poplar::Tensor::Shape shape(info.shape.begin(), info.shape.end());
    const poplar::Tensor tensor = graph.addVariable(type, shape, handle);
    graph.setTileMapping(tensor, graph.getTarget().getNumTiles() - 1);
    graph.createHostWrite(handle, tensor);
    graph.createHostRead(handle, tensor);
    return tensor;
  }

  void grow(Op &op, popx::Devicex &device) {
    poplar::program::Sequence program;
    std::unique_ptr<popx::Opx>(popx::factories().at(op.opid.key())(&op, &device))->grow(program);
    programs.push_back(program);
  }

  // `seeded` has a bit for each output that leads to the loss.
  void differentiate(Op &op, const popx::Devicex &forward, Op &gradient, unsigned seeded) {
    popx::Devicex device{graph, {}, {}};
    for (const auto &[index, source, kind] : gradient.gradInputInfo()) {
      if (kind == GradOpInType::GradOut && !(seeded >> source & 1)) {
        if (!gradient.optionalInputs().count(index))
          throw std::runtime_error("No input found, but input is not optional");
        continue;
      }
      gradient.ins[index] = kind == GradOpInType::In ? op.inInfo(source) : op.outInfo(source);
      device.ins[index] = kind == GradOpInType::In ? forward.ins.at(source)
                          : kind == GradOpInType::Out
                              ? forward.outs.at(source)
                              : input("d_out" + std::to_string(source), op.outInfo(source));
    }
    for (const auto &pair : gradient.gradOutToNonGradIn())
      gradient.outs[pair.first];
    gradient.setup();
    grow(gradient, device);
    for (const auto &[index, source] : gradient.gradOutToNonGradIn())
      graph.createHostRead("d_in" + std::to_string(source), device.outs.at(index));
  }
};

Shape readList(std::istream &in) {
  std::size_t count;
  in >> count;
  Shape items(count);
  for (std::int64_t &item : items)
    in >> item;
  return items;
}

std::string lower(std::istream &in) {
  OpCreatorInfo info;
  unsigned tiles, outputs, seeded, half;
  in >> info.opid.domain >> info.opid.type >> info.opid.version >> tiles >> outputs >> seeded >> half;
  std::vector<TensorInfo> inputs;
  for (std::string kind, key; in >> kind >> key;)
    if (kind == "input")
      inputs.emplace_back(half ? DataType::FLOAT16 : DataType::FLOAT, readList(in));
    else if (kind == "ints")
      info.attributes.lists[key] = readList(in);
    else
      std::getline(in >> std::ws, info.attributes.strings[key]);

  const std::unique_ptr<Op> op = OpManager::factories().at(info.opid.key())(info)->clone();
  OpSerialiserBase outline;
  op->appendOutlineAttributes(outline);
  for (const auto &[key, value] : info.attributes.strings)
    if (outline.text.find(key + "=" + value + "\n") == std::string::npos)
      throw std::runtime_error("outlining would merge ops that differ in " + key);

  Session session{poplar::Graph(poplar::Target::createIPUTarget(1, tiles, "ipu2")), {}};
  popx::Devicex device{session.graph, {}, {}};
  for (std::size_t k = 0; k < inputs.size(); ++k)
    device.ins[k] = session.input("in" + std::to_string(k), op->ins[k] = inputs[k]);
  for (unsigned k = 0; k < outputs; ++k)
    op->outs[k];
  op->setup();
  session.grow(*op, device);
  for (unsigned k = 0; k < outputs; ++k)
    session.graph.createHostRead("out" + std::to_string(k), device.outs.at(k));
  for (const std::unique_ptr<Op> &gradient : op->getGradOps())
    session.differentiate(*op, device, *gradient->clone(), seeded);
  std::ostringstream recording;
  session.graph.serialize(recording, session.programs, poplar::SerializationFormat::Binary);
  return recording.str();
}

} // namespace
} // namespace popart

// The recording of one op, or an error's text. tests/sdk/double/poptorch.py writes the request.
extern "C" const char *double_lower(const char *request) {
  static std::string reply;
  std::istringstream in(request);
  try {
    reply = popart::lower(in);
  } catch (const std::exception &error) {
    reply = error.what();
  }
  return reply.c_str();
}
