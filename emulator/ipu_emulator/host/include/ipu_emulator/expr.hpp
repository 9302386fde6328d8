// PopLibs' element-wise expressions, and the function that goes with each operation.
#pragma once
#pragma GCC system_header

#include "graph.hpp"

// clang-format off
#define IPU_EMULATOR_UNARY(X)                                                                      \
  X(Abs, abs) X(BitwiseNot, bitwiseNot) X(Ceil, ceil) X(Cos, cos) X(Erf, erf) X(Exp, exp)          \
  X(Expm1, expm1) X(Floor, floor) X(Inv, inv) X(IsFinite, isFinite) X(Log, log) X(Log1p, log1p)    \
  X(Neg, neg) X(Not, logicalNot) X(Round, round) X(Rsqrt, rsqrt) X(Sigmoid, sigmoid)               \
  X(Signum, signum) X(Sin, sin) X(Sqrt, sqrt) X(Square, square) X(Tanh, tanh)
#define IPU_EMULATOR_BINARY(X)                                                                     \
  X(Add, add) X(And, logicalAnd) X(Atan2, atan2) X(BitwiseAnd, bitwiseAnd) X(BitwiseOr, bitwiseOr) \
  X(BitwiseXor, bitwiseXor) X(Divide, div) X(Equal, eq) X(Gt, gt) X(Gte, gteq) X(Lt, lt)           \
  X(Lte, lteq) X(Max, max) X(Min, min) X(Mul, mul) X(NotEqual, neq) X(Or, logicalOr) X(Pow, pow)   \
  X(Rem, rem) X(Shl, shiftLeft) X(Shr, shiftRight) X(Sub, sub)
#define IPU_EMULATOR_SYMBOLS(X)                                                                    \
  X(Add, +) X(Sub, -) X(Mul, *) X(Divide, /) X(Rem, %) X(Equal, ==) X(NotEqual, !=) X(Lt, <)       \
  X(Lte, <=) X(Gt, >) X(Gte, >=) X(And, &&) X(Or, ||) X(BitwiseAnd, &) X(BitwiseOr, |)             \
  X(BitwiseXor, ^) X(Shl, <<) X(Shr, >>)
// clang-format on

namespace popops {
namespace expr {

class Expr {
public:
  std::unique_ptr<Expr> clone() const { return std::unique_ptr<Expr>(new Expr(*this)); }

  std::string operation;
  std::vector<std::shared_ptr<const Expr>> operands;
  poplar::Type type;     // of a Const or a Cast
  long double value = 0; // of a Const; or a PlaceHolder's number

protected:
  Expr(const char *operation, std::initializer_list<Expr> operands, poplar::Type type = {},
       long double value = 0);
};
using Any = Expr;

struct Const : Expr {
  template <typename T, typename = poplar::detail::IfNumber<T>>
  Const(T value) : Expr("Const", {}, poplar::detail::typeOf<T>(), value) {}
};
struct ConstHalf : Expr {
  ConstHalf(float value) : Expr("Const", {}, poplar::HALF, value) {}
};
struct PlaceHolder : Expr {
  PlaceHolder(unsigned number) : Expr("PlaceHolder", {}, {}, number) {}
};
static const PlaceHolder _1(1), _2(2), _3(3), _4(4), _5(5), _6(6), _7(7), _8(8);

struct Cast : Expr {
  Cast(const Expr &a, const poplar::Type &type) : Expr("Cast", {a}, type) {}
};
struct Select : Expr {
  Select(const Expr &yes, const Expr &no, const Expr &test) : Expr("Select", {yes, no, test}) {}
};
struct Clamp : Expr {
  Clamp(const Expr &a, const Expr &low, const Expr &high) : Expr("Clamp", {a, low, high}) {}
};

#define IPU_EMULATOR_NODE(Name, function)                                                          \
  struct Name : Expr {                                                                             \
    explicit Name(const Expr &a) : Expr(#Name, {a}) {}                                             \
  };
IPU_EMULATOR_UNARY(IPU_EMULATOR_NODE)
#undef IPU_EMULATOR_NODE
#define IPU_EMULATOR_NODE(Name, function)                                                          \
  struct Name : Expr {                                                                             \
    Name(const Expr &a, const Expr &b) : Expr(#Name, {a, b}) {}                                    \
  };
IPU_EMULATOR_BINARY(IPU_EMULATOR_NODE)
#undef IPU_EMULATOR_NODE

#define IPU_EMULATOR_OPERATOR(Name, symbol)                                                        \
  inline Name operator symbol(const Expr &a, const Expr &b) { return Name(a, b); }                 \
  template <typename T> poplar::detail::IfNumber<T, Name> operator symbol(const Expr &a, T b) {    \
    return Name(a, Const(b));                                                                      \
  }                                                                                                \
  template <typename T> poplar::detail::IfNumber<T, Name> operator symbol(T a, const Expr &b) {    \
    return Name(Const(a), b);                                                                      \
  }
IPU_EMULATOR_SYMBOLS(IPU_EMULATOR_OPERATOR)
#undef IPU_EMULATOR_OPERATOR
inline Neg operator-(const Expr &a) { return Neg(a); }
inline Not operator!(const Expr &a) { return Not(a); }
inline BitwiseNot operator~(const Expr &a) { return BitwiseNot(a); }

} // namespace expr

#define IPU_EMULATOR_TAIL                                                                          \
  poplar::program::Sequence &prog, const poplar::DebugContext &debug = {},                         \
                                   const poplar::OptionFlags & = {}

// Tensors broadcast by NumPy's rules. A constant takes the type of the operand beside it.
poplar::Tensor map(poplar::Graph &, const expr::Expr &, const std::vector<poplar::Tensor> &inputs,
                   IPU_EMULATOR_TAIL);
void mapInPlace(poplar::Graph &, const expr::Expr &, const std::vector<poplar::Tensor> &inputs,
                IPU_EMULATOR_TAIL);
void mapWithOutput(poplar::Graph &, const expr::Expr &, const std::vector<poplar::Tensor> &inputs,
                   const poplar::Tensor &out, IPU_EMULATOR_TAIL);

namespace detail {
// A tensor or a number. An operation's tensors are its placeholders, in order.
struct Operand {
  Operand(const poplar::Tensor &tensor) : tensor(tensor), number(0), isTensor(true) {}
  template <typename T, typename = poplar::detail::IfNumber<T>>
  Operand(T number) : number(number), isTensor(false) {}
  poplar::Tensor tensor;
  expr::Const number;
  bool isTensor;
};
struct Call : expr::Expr {
  Call(const char *operation, std::initializer_list<Operand> arguments);
  std::vector<poplar::Tensor> tensors;
};
} // namespace detail

#define IPU_EMULATOR_FUNCTIONS(Name, function, PARAMETERS, ...)                                    \
  inline poplar::Tensor function(poplar::Graph &graph, PARAMETERS, IPU_EMULATOR_TAIL) {            \
    const detail::Call call(#Name, {__VA_ARGS__});                                                 \
    return map(graph, call, call.tensors, prog, debug);                                            \
  }                                                                                                \
  inline void function##InPlace(poplar::Graph &graph, PARAMETERS, IPU_EMULATOR_TAIL) {             \
    const detail::Call call(#Name, {__VA_ARGS__});                                                 \
    mapInPlace(graph, call, call.tensors, prog, debug);                                            \
  }                                                                                                \
  inline void function##WithOutput(poplar::Graph &graph, PARAMETERS, const poplar::Tensor &out,    \
                                   IPU_EMULATOR_TAIL) {                                            \
    const detail::Call call(#Name, {__VA_ARGS__});                                                 \
    mapWithOutput(graph, call, call.tensors, out, prog, debug);                                    \
  }
#define IPU_EMULATOR_A const detail::Operand &a
#define IPU_EMULATOR_AB IPU_EMULATOR_A, const detail::Operand &b
#define IPU_EMULATOR_ABC IPU_EMULATOR_AB, const detail::Operand &c
#define IPU_EMULATOR_ONE(Name, function) IPU_EMULATOR_FUNCTIONS(Name, function, IPU_EMULATOR_A, a)
#define IPU_EMULATOR_TWO(Name, function) IPU_EMULATOR_FUNCTIONS(Name, function, IPU_EMULATOR_AB, a, b)
IPU_EMULATOR_UNARY(IPU_EMULATOR_ONE)
IPU_EMULATOR_BINARY(IPU_EMULATOR_TWO)
IPU_EMULATOR_FUNCTIONS(Select, select, IPU_EMULATOR_ABC, a, b, c)
IPU_EMULATOR_FUNCTIONS(Clamp, clamp, IPU_EMULATOR_ABC, a, b, c)

} // namespace popops
