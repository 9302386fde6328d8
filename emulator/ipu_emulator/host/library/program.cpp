#include "record.hpp"

namespace poplar {

using detail::describe;
using detail::refuse;
using detail::Step;
using program::Program;

static Program programOf(Step step) { return {std::make_shared<Step>(std::move(step))}; }

static Program transfer(const detail::Stream &stream, const Tensor &tensor, bool toDevice) {
  if (stream.type != tensor.elementType() || stream.size != tensor.numElements())
    refuse<type_error>("Copy: the stream '", stream.handle, "' moves ", stream.size, " ",
                       stream.type, ", but the tensor is ", describe(tensor));
  if (stream.toDevice != toDevice)
    refuse("Copy: the stream '", stream.handle, "' runs the other way");
  return programOf({"transfer", {tensor}, {}, {}, stream});
}

Program detail::service(const string &request, const Tensor &tensor, bool toDevice) {
  const Stream stream = {request, tensor.elementType(), tensor.numElements(), toDevice};
  return programOf({"service", {tensor}, {}, {}, stream});
}

static Program remote(const RemoteBuffer &buffer, const Tensor &tensor, const Tensor &offset,
                      bool toDevice) {
  const std::size_t rows = offset.valid() ? offset.numElements() : 1;
  if (buffer.type != tensor.elementType() || rows * buffer.size != tensor.numElements())
    refuse<type_error>("Copy: ", rows, " row(s) of the remote buffer '", buffer.name,
                       "' do not fit ", describe(tensor));
  if (!offset.valid())
    return detail::service("first " + buffer.name, tensor, toDevice);
  return program::Sequence{detail::service("offsets", offset),
                           detail::service("rows " + buffer.name, tensor, toDevice)};
}

namespace program {

// The step, after parting from any copies of the program.
static Step &unshared(Program &program) {
  if (program.step.use_count() != 1)
    program = programOf(program.step ? *program.step : Step{"sequence"});
  return *program.step;
}

bool Program::isEmpty() const { return !step || (step->kind == "sequence" && step->steps.empty()); }

Sequence::Sequence(std::initializer_list<Program> steps, const DebugContext &)
    : Program(programOf({"sequence", {}, steps})) {}

void Sequence::add(const Program &next) {
  const Program kept = next; // it may be this very sequence
  unshared(*this).steps.push_back(kept);
}

Execute::Execute(const ComputeSet &set, const DebugContext &)
    : Program(programOf({"execute", {}, {}, {set.number}, {}, set.owner})) {}

Copy::Copy(const Tensor &source, const Tensor &destination, bool, const DebugContext &debug)
    : Program(programOf({"copy", {source, destination}})) {
  if (source.numElements() != destination.numElements() ||
      source.elementType() != destination.elementType())
    refuse<type_error>("Copy at ", debug.at.file, ":", debug.at.line, " from ", describe(source),
                       " to ", describe(destination), ", of another type or size");
}

Copy::Copy(const DataStream &source, const Tensor &destination, bool, const DebugContext &)
    : Program(transfer(source.about, destination, true)) {}
Copy::Copy(const Tensor &source, const DataStream &destination, bool, const DebugContext &)
    : Program(transfer(destination.about, source, false)) {}
Copy::Copy(const RemoteBuffer &from, const Tensor &to, const Tensor &offset, const DebugContext &)
    : Program(remote(from, to, offset, true)) {}
Copy::Copy(const Tensor &from, const RemoteBuffer &to, const Tensor &offset, const DebugContext &)
    : Program(remote(to, from, offset, false)) {}

Repeat::Repeat(unsigned count, const Program &body, const DebugContext &)
    : Program(programOf({"repeat", {}, {body}, {count}})) {}

RepeatWhileTrue::RepeatWhileTrue(const Program &test, const Tensor &predicate, const Program &body,
                                 const DebugContext &)
    : Program(programOf({"while", {predicate}, {test, body}, {true}})) {}
RepeatWhileFalse::RepeatWhileFalse(const Program &test, const Tensor &predicate,
                                   const Program &body, const DebugContext &)
    : Program(programOf({"while", {predicate}, {test, body}, {false}})) {}

Switch::Switch(const Tensor &control, const Cases &cases, const Program &otherwise,
               const DebugContext &)
    : Program(programOf({"switch", {control}, {otherwise}})) {
  for (const auto &[value, body] : cases)
    add(value, body);
}

Switch &Switch::add(std::int32_t value, const Program &body) {
  const Program kept = body;
  Step &own = unshared(*this);
  const bool wraps = own.tensors[0].elementType() == UNSIGNED_INT;
  const std::int64_t number = wraps ? std::int64_t(std::uint32_t(value)) : value;
  if (std::count(own.numbers.begin(), own.numbers.end(), number))
    refuse("Switch: there are two cases for ", value);
  own.numbers.push_back(number);
  own.steps.push_back(kept);
  return *this;
}

If::If(const Tensor &predicate, const Program &then, const Program &otherwise, const DebugContext &)
    : Program(Switch(predicate, {{0, otherwise}}, then)) {}

PrintTensor::PrintTensor(const std::string &title, const Tensor &tensor, const DebugContext &)
    : Program(detail::service("print " + title, tensor)) {}

Block::Block(const Program &body, const DebugContext &debug)
    : Program(programOf({"block", {}, {body}, {}, {debug.name}})) {}

} // namespace program

static Tensor nothing(Graph &graph) { return Tensor::of(&graph.record(), INT, {}, {0}); }

void setFloatingPointBehaviour(Graph &graph, program::Sequence &prog,
                               const FloatingPointBehaviour &bits, const DebugContext &) {
  setStochasticRounding(graph, prog, bits.esr);
  prog.add(detail::service(bits.nanoo ? "overflow nan" : "overflow saturate", nothing(graph)));
  if (bits.inv || bits.div0 || bits.oflo)
    prog.add(detail::service("traps", nothing(graph)));
}

void setStochasticRounding(Graph &graph, program::Sequence &prog, bool on, const DebugContext &) {
  prog.add(detail::service(on ? "rounding stochastic" : "rounding nearest", nothing(graph)));
}

void setHwSeeds(Graph &graph, const Tensor &seeds, program::Sequence &prog, const DebugContext &) {
  const Tensor::Shape shape = {graph.getTarget().tiles, graph.getTarget().workers, 4};
  if (seeds.shape() != shape || seeds.elementType() != UNSIGNED_INT)
    refuse("setHwSeeds takes unsigned int", describe(shape), ", not ", describe(seeds));
  prog.add(detail::service("seeds", seeds));
}

Tensor cycleCount(Graph &graph, program::Sequence &prog, unsigned tile, SyncType,
                  const DebugContext &debug) {
  const Tensor cycles = graph.addVariable(UNSIGNED_INT, {2}, {debug, "cycles"});
  graph.setTileMapping(cycles, tile);
  prog = program::Sequence{detail::service("start", nothing(graph)), prog,
                           detail::service("stop", cycles, true)};
  return cycles;
}

} // namespace poplar
