// Parses tokens into a syntax tree, by recursive descent.

#include "Syntax.h"

#include <algorithm>
#include <set>

using namespace tenon;
using namespace tenon::starlark;

namespace {

constexpr int notLevel = 3, comparisonLevel = 4;

/// How tightly a binary operator binds, or 0 for another token.
int getLevel(const Token &token) {
  static const std::map<std::string_view, int> levels = {
      {"or", 1}, {"and", 2}, {"==", 4}, {"!=", 4},  {"<", 4}, {">", 4},
      {"<=", 4}, {">=", 4},  {"in", 4}, {"not", 4}, {"|", 5}, {"^", 6},
      {"&", 7},  {"<<", 8},  {">>", 8}, {"+", 9},   {"-", 9}, {"*", 10},
      {"/", 10}, {"//", 10}, {"%", 10}};
  auto found = levels.find(token.text);
  return token.kind == Token::Symbol && found != levels.end() ? found->second
                                                              : 0;
}

[[noreturn]] void failNesting(Position position) {
  failAt(position, "this is nested more than ", maxNesting, " levels deep");
}

void append(Node &parent, Node child) {
  // A chain of operators grows deep without any recursion in the parser.
  parent.height = std::max(parent.height, child.height + 1);
  if (parent.height > maxNesting)
    failNesting(parent.position);
  parent.children.push_back(std::move(child));
}

template <typename... Nodes>
Node make(Node::Kind kind, const Token &token, Nodes... children) {
  Node node{kind, token.position, token.text};
  (append(node, std::move(children)), ...);
  return node;
}

void checkTarget(const Node &target, bool mayUnpack = true) {
  if (mayUnpack && (target.kind == Node::List || target.kind == Node::Tuple))
    for (const Node &part : target.children)
      checkTarget(part);
  else if (target.kind != Node::Name && target.kind != Node::Index)
    failAt(target.position, "this cannot be assigned to");
}

class Parser {
public:
  explicit Parser(const Source &source) : tokens(tokenize(source)) {}

  Node parseFile() {
    Node block = make(Node::Block, peek());
    while (peek().kind != Token::End)
      parseStatement(block);
    return block;
  }

private:
  struct Nesting {
    explicit Nesting(Parser &parser) : depth(parser.depth) {
      if (++depth > maxNesting)
        failNesting(parser.peek().position);
    }
    ~Nesting() { --depth; }
    int &depth;
  };

  const Token &peek(size_t ahead = 0) const {
    return tokens[std::min(at + ahead, tokens.size() - 1)];
  }
  const Token &next() { return tokens[at++]; }
  bool sees(std::string_view symbol, size_t ahead = 0) const {
    return peek(ahead).kind == Token::Symbol && peek(ahead).text == symbol;
  }
  bool take(std::string_view symbol) { return sees(symbol) && ++at; }

  [[noreturn]] void failExpected(std::string_view wanted) const {
    const Token &token = peek();
    std::string found = token.kind == Token::String    ? "a string"
                        : token.kind == Token::Indent  ? "an indented line"
                        : token.kind == Token::Newline ? "the end of the line"
                        : token.kind == Token::Outdent ? "the end of the block"
                        : token.kind == Token::End     ? "the end of the file"
                                                       : "'" + token.text + "'";
    failAt(token.position, "expected ", wanted, ", but found ", found);
  }
  void expect(std::string_view symbol) {
    if (!take(symbol))
      failExpected(joinText("'", symbol, "'"));
  }
  const Token &expect(Token::Kind kind, std::string_view wanted) {
    if (peek().kind != kind)
      failExpected(wanted);
    return next();
  }
  /// Follows an item in brackets.
  void endItem(std::string_view closer) {
    if (!sees(closer) && !take(","))
      failExpected(joinText("',' or '", closer, "'"));
  }
  bool seesNamed() const { return peek().kind == Token::Name && sees("=", 1); }

  void parseStatement(Node &block) {
    const Token &first = peek();
    if (take("def")) {
      const Token &name = expect(Token::Name, "a name");
      Node function = make(Node::Function, name, Node());
      expect("(");
      parseParameters(function, ")");
      setBody(function, parseSuite());
      append(block, make(Node::Assign, first, make(Node::Name, name),
                         std::move(function)));
    } else if (take("if")) {
      Node node = make(Node::If, first);
      do {
        append(node, parseExpression());
        append(node, parseSuite());
      } while (take("elif"));
      if (take("else"))
        append(node, parseSuite());
      append(block, std::move(node));
    } else if (take("for")) {
      Node node = make(Node::For, first, parseLoopTarget());
      append(node, parseExpressions());
      append(node, parseSuite());
      append(block, std::move(node));
    } else {
      parseLine(block);
    }
  }

  static void setBody(Node &function, Node body) {
    function.height = std::max(function.height, body.height + 1);
    function.children.front() = std::move(body);
  }

  Node parseSuite() {
    Nesting nesting(*this);
    Node block = make(Node::Block, peek());
    expect(":");
    if (peek().kind != Token::Newline) {
      parseLine(block);
      return block;
    }
    next();
    expect(Token::Indent, "an indented block");
    while (peek().kind != Token::Outdent)
      parseStatement(block);
    next();
    return block;
  }

  void parseLine(Node &block) {
    do
      append(block, parseSmallStatement());
    while (take(";") && peek().kind != Token::Newline);
    expect(Token::Newline, "the end of the line");
  }

  Node parseSmallStatement() {
    const Token &first = peek();
    if (take("pass"))
      return make(Node::Block, first);
    if (take("break"))
      return make(Node::Break, first);
    if (take("continue"))
      return make(Node::Continue, first);
    if (take("load"))
      return parseLoad();
    if (take("return"))
      return make(Node::Return, first,
                  peek().kind == Token::Newline || sees(";")
                      ? Node()
                      : parseExpressions());

    Node left = parseExpressions();
    // Comparisons are gone by now, so this is "=" or one like "+=".
    if (peek().kind != Token::Symbol || !peek().text.ends_with('='))
      return left;
    Token sign = next();
    sign.text.pop_back();
    checkTarget(left, sign.text.empty());
    return make(sign.text.empty() ? Node::Assign : Node::Update, sign,
                std::move(left), parseExpressions());
  }

  Node parseLoad() {
    expect("(");
    Node load = make(Node::Load, expect(Token::String, "a file in quotes"));
    for (endItem(")"); !take(")"); endItem(")")) {
      const Token &local = peek();
      at += seesNamed() ? 2 : 0;
      append(load, make(Node::Named, expect(Token::String, "a name in quotes"),
                        make(Node::Name, local)));
    }
    if (load.children.empty())
      failAt(load.position, "load needs the names to take from this file");
    return load;
  }

  void parseParameters(Node &function, std::string_view closer) {
    std::set<std::string> names;
    bool afterDefault = false, afterStar = false;
    for (; !take(closer); endItem(closer)) {
      Position position = peek().position;
      const Node &previous = function.children.back();
      Node::Kind kind = take("**")  ? Node::StarStar
                        : take("*") ? Node::Star
                                    : Node::Named;
      Node parameter{kind, position};
      if (kind != Node::Star || !sees(",") || peek(1).kind != Token::Name)
        parameter.text = expect(Token::Name, "a parameter").text;
      if (kind == Node::Named && take("="))
        append(parameter, parseExpression());

      bool required = kind == Node::Named && parameter.children.empty();
      if (previous.kind == Node::StarStar ||
          (kind == Node::Star && afterStar) ||
          (required && afterDefault && !afterStar))
        failAt(position, "parameters go in the order: required, optional, "
                         "*args, named only, **kwargs");
      if (!names.insert(parameter.text).second)
        failAt(position, "the parameter '", parameter.text, "' appears twice");
      afterDefault |= !required;
      afterStar |= kind == Node::Star;
      append(function, std::move(parameter));
    }
  }

  /// One item, or a tuple of them without parentheses.
  Node parseSeveral(Node (Parser::*parseOne)()) {
    const Token &first = peek();
    Node item = (this->*parseOne)();
    if (!sees(","))
      return item;
    Node tuple = make(Node::Tuple, first, std::move(item));
    while (take(","))
      append(tuple, (this->*parseOne)());
    return tuple;
  }

  Node parseExpressions() { return parseSeveral(&Parser::parseExpression); }

  Node parseLoopTarget() {
    Node target = parseSeveral(&Parser::parsePrimary);
    checkTarget(target);
    expect("in");
    return target;
  }

  Node parseExpression() {
    Nesting nesting(*this);
    const Token &first = peek();
    if (take("lambda")) {
      Node function = make(Node::Function, first, Node());
      parseParameters(function, ":");
      setBody(function, make(Node::Return, first, parseExpression()));
      return function;
    }
    Node value = parseBinary();
    if (!take("if"))
      return value;
    Node node = make(Node::Conditional, first, parseBinary(), std::move(value));
    expect("else");
    append(node, parseExpression());
    return node;
  }

  Node parseBinary(int least = 1) {
    Node left;
    if (least <= notLevel && sees("not")) {
      Nesting nesting(*this);
      const Token &sign = next();
      left = make(Node::Unary, sign, parseBinary(notLevel));
    } else {
      left = parseUnary();
    }
    for (int level = 0; (level = getLevel(peek())) >= least;) {
      Token sign = next();
      if (sign.text == "not") {
        expect("in");
        sign.text = "not in";
      }
      left = make(Node::Binary, sign, std::move(left), parseBinary(level + 1));
      if (level == comparisonLevel && getLevel(peek()) == level)
        failAt(peek().position, "comparisons do not chain; join them by 'and'");
    }
    return left;
  }

  Node parseUnary() {
    if (!sees("-") && !sees("+") && !sees("~"))
      return parsePrimary();
    Nesting nesting(*this);
    const Token &sign = next();
    return make(Node::Unary, sign, parseUnary());
  }

  Node parsePrimary() {
    for (Node node = parseOperand();;) {
      if (take("."))
        node = make(Node::Dot, expect(Token::Name, "a name"), std::move(node));
      else if (take("("))
        node = parseCall(std::move(node));
      else if (sees("["))
        node = parseSubscript(std::move(node));
      else
        return node;
    }
  }

  Node parseCall(Node function) {
    Node call{Node::Call, function.position};
    append(call, std::move(function));
    for (int latest = 0; !take(")"); endItem(")")) {
      const Token &first = peek();
      int rank = sees("**") ? 3 : sees("*") ? 2 : seesNamed();
      if (rank < latest || (rank == latest && rank > 1))
        failAt(first.position, "arguments go in the order: unnamed, named, "
                               "*args, **kwargs");
      latest = rank;
      at += rank == 1 ? 2 : rank > 1;
      constexpr Node::Kind kinds[] = {Node::Named, Node::Star, Node::StarStar};
      append(call, rank ? make(kinds[rank - 1], first, parseExpression())
                        : parseExpression());
    }
    return call;
  }

  Node parseSubscript(Node operand) {
    Node node = make(Node::Index, next(), std::move(operand));
    append(node, sees(":") ? Node() : parseExpressions());
    if (sees(":")) {
      node.kind = Node::Slice;
      for (int i = 0; i < 2; ++i)
        append(node, take(":") && !sees(":") && !sees("]") ? parseExpression()
                                                           : Node());
    }
    expect("]");
    return node;
  }

  Node parseOperand() {
    const Token &first = peek();
    if (take("["))
      return parseItems(make(Node::List, first), "]");
    if (take("{"))
      return parseItems(make(Node::Dict, first), "}");
    if (take("(")) {
      Node tuple = parseItems(make(Node::Tuple, first), ")");
      if (tuple.children.size() != 1 ||
          (tokens[at - 2].text == "," && tokens[at - 2].kind == Token::Symbol))
        return tuple;
      return std::move(tuple.children.front());
    }
    Node node = make(Node::Name, first);
    if (first.kind == Token::String) {
      node.kind = Node::String;
    } else if (first.kind == Token::Int) {
      node.kind = Node::Int;
      node.integer = parseInt(first.text, 0, first.position);
    } else if (first.kind == Token::Float) {
      node.kind = Node::Float;
      node.number = parseFloat(first.text, first.position);
    } else if (first.kind != Token::Name) {
      failExpected("an expression");
    }
    next();
    return node;
  }

  Node parseItems(Node node, std::string_view closer) {
    for (; !take(closer); endItem(closer)) {
      const Token &first = peek();
      Node item = parseExpression();
      if (node.kind == Node::Dict) {
        expect(":");
        item = make(Node::Tuple, first, std::move(item), parseExpression());
      }
      append(node, std::move(item));
      if (sees("for") && node.children.size() == 1 && closer != ")") {
        parseClauses(node);
        expect(closer);
        break;
      }
    }
    return node;
  }

  void parseClauses(Node &node) {
    node.kind = node.kind == Node::List ? Node::ListLoop : Node::DictLoop;
    while (sees("for") || sees("if")) {
      const Token &word = next();
      Node clause = word.text == "if"
                        ? make(Node::IfClause, word)
                        : make(Node::ForClause, word, parseLoopTarget());
      Nesting nesting(*this);
      append(clause, parseBinary());
      append(node, std::move(clause));
    }
  }

  std::vector<Token> tokens;
  size_t at = 0;
  int depth = 0;
};

} // namespace

Node starlark::parse(const Source &source) {
  return Parser(source).parseFile();
}
