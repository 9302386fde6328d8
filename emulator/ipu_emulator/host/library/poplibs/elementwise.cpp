// Every element-wise function is a map, and each map is one generated vertex class.
#include "common.hpp"

namespace poplibs {

using popops::expr::Expr;

// The code for an operation on A and B: for floating point, where they are floats, and for the rest.
struct Rule {
  const char *name, *real, *whole;
  bool test = false; // whether the result is a bool
};
constexpr Rule RULES[] = {
    {"Abs", "std::fabs(A)", "A < 0 ? -A : A"},
    {"BitwiseNot", nullptr, "~A"},
    {"Ceil", "std::ceil(A)", nullptr},
    {"Cos", "std::cos(A)", nullptr},
    {"Erf", "std::erf(A)", nullptr},
    {"Exp", "std::exp(A)", nullptr},
    {"Expm1", "std::expm1(A)", nullptr},
    {"Floor", "std::floor(A)", nullptr},
    {"Inv", "1 / A", nullptr},
    {"IsFinite", "std::isfinite(A)", nullptr, true},
    {"Log", "std::log(A)", nullptr},
    {"Log1p", "std::log1p(A)", nullptr},
    {"Neg", "-A", "-A"},
    {"Not", nullptr, "!A", true},
    {"Round", "std::round(A)", nullptr},
    {"Rsqrt", "1 / std::sqrt(A)", nullptr},
    {"Sigmoid", "1 / (1 + std::exp(-A))", nullptr},
    {"Signum", "(A > 0) - (A < 0)", "(A > 0) - (A < 0)"},
    {"Sin", "std::sin(A)", nullptr},
    {"Sqrt", "std::sqrt(A)", "std::sqrt(double(A))"},
    {"Square", "A * A", "A * A"},
    {"Tanh", "std::tanh(A)", nullptr},
    {"Add", "A + B", "A + B"},
    {"And", nullptr, "A && B", true},
    {"Atan2", "std::atan2(A, B)", nullptr},
    {"BitwiseAnd", nullptr, "A & B"},
    {"BitwiseOr", nullptr, "A | B"},
    {"BitwiseXor", nullptr, "A ^ B"},
    {"Divide", "A / B", "A / B"},
    {"Equal", "A == B", "A == B", true},
    {"Gt", "A > B", "A > B", true},
    {"Gte", "A >= B", "A >= B", true},
    {"Lt", "A < B", "A < B", true},
    {"Lte", "A <= B", "A <= B", true},
    {"Max", "std::fmax(A, B)", "A < B ? B : A"},
    {"Min", "std::fmin(A, B)", "B < A ? B : A"},
    {"Mul", "A * B", "A * B"},
    {"NotEqual", "A != B", "A != B", true},
    {"Or", nullptr, "A || B", true},
    {"Pow", "std::pow(A, B)", nullptr},
    {"Rem", "std::fmod(A, B)", "A % B"},
    {"Shl", nullptr, "asUnsigned(A) << B"},
    {"Shr", nullptr, "asUnsigned(A) >> B"},
    {"Sub", "A - B", "A - B"},
};

// Turns an expression into statements about element i. Each rounds to its own type.
class Generator {
public:
  struct Value {
    string name;
    Type type;
    bool constant; // it then takes the type of what it meets
  };

  Generator(const std::vector<Tensor> &inputs, const DebugContext &debug)
      : inputs(inputs), debug(debug) {}

  string statements;
  std::set<size_t> used;

  Value convert(const Value &value, const Type &type) {
    if (value.type == type)
      return value;
    return define(type, text("convert<", type, ">(", value.name, ")"), value.constant);
  }

  Value evaluate(const Expr &node) {
    std::vector<Value> a;
    for (const auto &operand : node.operands)
      a.push_back(evaluate(*operand));
    if (node.operation == "Const")
      return literal(node);
    if (node.operation == "PlaceHolder")
      return placeholder(node.value);
    if (node.operation == "Cast")
      return {convert(a[0], node.type).name, node.type, false};
    if (node.operation == "Select")
      return select(a[0], a[1], a[2]);
    if (node.operation == "Clamp") {
      unify("Clamp", a);
      return select(a[1], select(a[2], a[0], apply("Gt", {a[0], a[2]})), apply("Lt", {a[0], a[1]}));
    }
    return apply(node.operation, a);
  }

private:
  const std::vector<Tensor> &inputs;
  const DebugContext &debug;
  size_t count = 0;

  Value define(const Type &type, const string &code, bool constant) {
    const Value value = {text("t", count++), type, constant};
    statements += text("      const ", type, " ", value.name, " = ", code, ";\n");
    return value;
  }

  Value literal(const Expr &node) {
    detail::Values values(&node.value, 1);
    values.type = node.type;
    std::uint64_t bits = 0;
    detail::encode(values, node.type).copy(reinterpret_cast<char *>(&bits), sizeof bits);
    return define(node.type, text("fromBits<", node.type, ">(", bits, "ull)"), true);
  }

  Value placeholder(size_t number) {
    if (number < 1 || number > inputs.size())
      refuse(debug, "an expression uses _", number, ", but has ", inputs.size(), " tensor(s)");
    used.insert(number - 1);
    const Tensor &input = inputs[number - 1];
    const char *index = input.numElements() == 1 ? "[0]" : "[i]";
    return define(input.elementType(), text("in", number - 1, index), false);
  }

  void unify(const string &operation, std::vector<Value> &values) {
    const Value *leader = &values[0];
    for (const Value &value : values)
      if (leader->constant && (!value.constant || value.type.kind > leader->type.kind))
        leader = &value;
    const Type type = leader->type;
    for (Value &value : values) {
      if (!value.constant && value.type != type)
        refuse(debug, operation, " is given both ", type, " and ", value.type, ": cast one of them");
      value = convert(value, type);
    }
  }

  Value select(const Value &yes, const Value &no, const Value &test) {
    if (test.type != BOOL && !test.constant)
      refuse(debug, "Select tests a bool, and not ", test.type);
    std::vector<Value> a = {yes, no};
    unify("Select", a);
    const string code = text(test.name, " ? ", a[0].name, " : ", a[1].name);
    return define(a[0].type, code, yes.constant && no.constant);
  }

  Value apply(const string &operation, std::vector<Value> a) {
    unify(operation, a);
    const Rule &rule = *std::find_if(std::begin(RULES), std::end(RULES),
                                     [&](const Rule &rule) { return rule.name == operation; });
    const bool real = a[0].type.isFloatingPoint();
    const char *pattern = real ? rule.real : rule.whole;
    if (!pattern)
      refuse(debug, operation, " is not defined for ", a[0].type);
    string code;
    for (; *pattern; ++pattern)
      if (*pattern == 'A' || *pattern == 'B')
        code += text(real ? "float(" : "(", a[*pattern - 'A'].name, ")");
      else
        code += *pattern;
    return define(rule.test ? BOOL : a[0].type, code, a[0].constant && a.back().constant);
  }
};

static Shape broadcastShape(const std::vector<Tensor> &tensors, const DebugContext &debug) {
  Shape shape;
  for (const Tensor &tensor : tensors) {
    if (tensor.rank() > shape.size())
      shape.insert(shape.begin(), tensor.rank() - shape.size(), 1);
    for (size_t d = 0; d < tensor.rank(); ++d) {
      size_t &extent = shape[shape.size() - tensor.rank() + d];
      if (extent != 1 && tensor.dim(d) != 1 && extent != tensor.dim(d))
        refuse(debug, describe(tensor), " does not broadcast with ", describe(shape));
      extent = extent == 1 ? tensor.dim(d) : extent;
    }
  }
  return shape;
}

static Tensor broadcastTo(const Shape &shape, Tensor tensor, const DebugContext &debug) {
  while (tensor.rank() > shape.size() && tensor.dim(0) == 1)
    tensor = tensor[0];
  while (tensor.rank() < shape.size())
    tensor = tensor.expand({0});
  for (unsigned d = 0; d < shape.size(); ++d)
    if (tensor.dim(d) == 1)
      tensor = tensor.broadcast(shape[d], d);
  if (tensor.shape() != shape)
    refuse(debug, describe(tensor), " does not broadcast to ", describe(shape));
  return tensor;
}

// Each tile computes the elements of `out` that it holds. In place, `out` is the first input.
static void compute(Graph &graph, const Expr &expression, const std::vector<Tensor> &inputs,
                    const Tensor &out, bool inPlace, Sequence &prog, const DebugContext &debug) {
  if (out.containsAliases())
    refuse(debug, "the result of ", expression.operation, " goes to a view that repeats elements");
  Generator code(inputs, debug);
  Generator::Value result = code.evaluate(expression);
  if (!result.constant && result.type != out.elementType())
    refuse(debug, "the result of ", expression.operation, " is ", result.type, ", but it goes to ",
           describe(out));
  result = code.convert(result, out.elementType());

  std::map<string, Tensor> edges;
  string members = text("  ", inPlace ? "InOut" : "Output", "<Vector<", result.type, ">> out;\n");
  for (size_t k : code.used) {
    if (inPlace && k == 0)
      continue;
    const Tensor input = apartFrom(out, graph, inputs[k], prog, debug);
    const bool single = input.numElements() == 1;
    edges[text("in", k)] = (single ? input : broadcastTo(out.shape(), input, debug)).flatten();
    members += text("  Input<Vector<", input.elementType(), ">> in", k, ";\n");
  }
  const string definition =
      text(": Vertex {\n", members, "  void compute() {\n", inPlace ? "    auto &in0 = out;\n" : "",
           "    for (unsigned i = 0; i < out.size(); ++i) {\n", code.statements,
           "      out[i] = ", result.name, ";\n    }\n  }\n}");
  const ComputeSet set = addStep(graph, prog, debug, expression.operation.c_str());
  Builder builder(graph, set, definition, debug);
  edges["out"] = out.flatten();
  const Graph::TileToTensorMapping mapping = builder.top.getTileMapping(out);
  for (unsigned tile = 0; tile < mapping.size(); ++tile) {
    if (mapping[tile].empty())
      continue;
    std::vector<Graph::ConnectionDesc> fields;
    for (const auto &[name, flat] : edges)
      fields.emplace_back(name, flat.numElements() == 1 ? flat : concat(flat.slices(mapping[tile])));
    builder.add(fields, tile);
  }
}

} // namespace poplibs

namespace popops {

using namespace poplibs;
using expr::_1, expr::_2, expr::Cast;

expr::Expr::Expr(const char *operation, std::initializer_list<Expr> given, Type type, long double value)
    : operation(operation), type(type), value(value) {
  for (const Expr &operand : given)
    operands.push_back(operand.clone());
}

detail::Call::Call(const char *operation, std::initializer_list<Operand> arguments)
    : Expr(operation, {}) {
  for (const Operand &argument : arguments) {
    if (argument.isTensor)
      tensors.push_back(argument.tensor);
    operands.push_back(argument.isTensor ? expr::PlaceHolder(tensors.size()).clone()
                                         : argument.number.clone());
  }
}

Tensor map(Graph &graph, const Expr &expression, const std::vector<Tensor> &inputs, Sequence &prog,
           const DebugContext &debug, const OptionFlags &) {
  const Shape shape = broadcastShape(inputs, debug);
  const Type type = Generator(inputs, debug).evaluate(expression).type;
  const auto model = std::find_if(inputs.begin(), inputs.end(), [&](const Tensor &input) {
    return input.numElements() == product(shape) && !input.containsAliases();
  });
  const Tensor out = model == inputs.end() ? addLinear(graph, type, shape, debug)
                                           : cloneMapped(graph, type, model->reshape(shape), debug);
  compute(graph, expression, inputs, out, false, prog, debug);
  return out;
}

void mapInPlace(Graph &graph, const Expr &expression, const std::vector<Tensor> &inputs,
                Sequence &prog, const DebugContext &debug, const OptionFlags &) {
  if (inputs.empty())
    refuse(debug, "mapInPlace needs a tensor");
  compute(graph, expression, inputs, inputs[0], true, prog, debug);
}

void mapWithOutput(Graph &graph, const Expr &expression, const std::vector<Tensor> &inputs,
                   const Tensor &out, Sequence &prog, const DebugContext &debug, const OptionFlags &) {
  compute(graph, expression, inputs, out, false, prog, debug);
}

Tensor cast(Graph &graph, const Tensor &source, const Type &type, Sequence &prog,
            const DebugContext &debug) {
  return map(graph, Cast(_1, type), {source}, prog, debug);
}

void castWithOutput(Graph &graph, const Tensor &source, const Tensor &destination, Sequence &prog,
                    const DebugContext &debug) {
  const std::vector<Tensor> inputs = {source.reshape(destination.shape())};
  mapWithOutput(graph, Cast(_1, destination.elementType()), inputs, destination, prog, debug);
}

program::Program cast(Graph &graph, const Tensor &source, const Tensor &destination,
                      const DebugContext &debug) {
  Sequence prog;
  castWithOutput(graph, source, destination, prog, debug);
  return prog;
}

// Halves are scaled and added as floats, and rounded once.
static void addScaled(Graph &graph, const Tensor &a, const Tensor &b, const detail::Operand &scale,
                      bool subtract, Sequence &prog, const DebugContext &debug) {
  const Type type = a.elementType(), wide = type == HALF ? FLOAT : type;
  std::vector<Tensor> inputs = {a, b};
  if (scale.isTensor)
    inputs.push_back(scale.tensor);
  const Expr term = Cast(_2, wide) * Cast(scale.isTensor ? Expr(expr::_3) : Expr(scale.number), wide);
  const Expr sum = subtract ? Expr(Cast(_1, wide) - term) : Expr(Cast(_1, wide) + term);
  mapInPlace(graph, Cast(sum, type), inputs, prog, debug);
}

void scaledAddTo(Graph &graph, const Tensor &a, const Tensor &b, const detail::Operand &scale,
                 Sequence &prog, const DebugContext &debug, const OptionFlags &) {
  addScaled(graph, a, b, scale, false, prog, debug);
}

void scaledSubtractFrom(Graph &graph, const Tensor &a, const Tensor &b, const detail::Operand &scale,
                        Sequence &prog, const DebugContext &debug, const OptionFlags &) {
  addScaled(graph, a, b, scale, true, prog, debug);
}

} // namespace popops
