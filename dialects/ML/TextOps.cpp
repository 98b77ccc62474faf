// The ops that walk through the characters of each string.

#include "Lowering.h"
#include "tenon/Dialect/ML/ML.h"

using namespace tenon;
using namespace tenon::ml;

constexpr int64_t firstMark = 1, innerMark = 2;

static LogicalResult requireText(ShapeContext &context, Value text,
                                 StringRef role = "'text'") {
  return requireTensor(context, text, role, 2, "uint8");
}

static LogicalResult requireSizes(ShapeContext &context, ArrayRef<Extent> sizes,
                                  size_t count) {
  if (sizes.size() != count)
    return context.fail("'shape' must have a length of " + Twine(count) +
                        ", but has " + Twine(sizes.size()));
  for (const Extent &size : sizes)
    (void)context.requireAtMost(0, size, "'shape' has the negative extent {1}");
  return success();
}

namespace {
struct Character {
  Expr point, bytes;
};
} // namespace

/// Decodes UTF-8. Past the end of the row, the code point is 0.
static Character readCharacter(LoopBuilder &b, Value text, Expr row, Expr at) {
  constexpr int64_t replacement = 0xFFFD;
  Expr lead = loadByte(b, text, row, at), one = b.index(1);
  State read = choose(
      b, lead < 0x80, [&] { return State{lead, one}; },
      [&] {
        Expr bytes =
            (lead < 0xE0)
                .select(b.index(2), (lead < 0xF0).select(b.index(3), 4));
        State sequence = nn::carry(
            b, at + 1, at + bytes, 1,
            {lead & shiftRight(b.index(0x7F), bytes),
             (lead - 0xC2).isBelow(0x33)},
            [&](Expr column, const State &before) {
              Expr bits = loadByte(b, text, row, column) - 0x80;
              return State{before[0] * 64 + bits, before[1] & bits.isBelow(64)};
            });
        Expr isValid = sequence[1] & (sequence[0] >= 0x80);
        return State{isValid.select(sequence[0], replacement),
                     isValid.select(bytes, one)};
      });
  return {read[0], read[1]};
}

/// The value of a code point in a range table, as an index.
static Expr searchRanges(LoopBuilder &b, Value table, Expr point) {
  Expr count = b.extent(getShape(table)[0]);
  auto load = [&](Expr range, int64_t column) {
    return b.load(table, {range, b.index(column)}).to(b.getIndexType());
  };
  auto bisect = [&] {
    return repeatWhile(
        b, {b.index(0), count}, [](const State &span) { return span[1] > 1; },
        [&](const State &span) {
          Expr half = shiftRight(span[1], 1), middle = span[0] + half;
          return State{(load(middle, 0) <= point).select(middle, span[0]),
                       span[1] - half};
        })[0];
  };
  Expr guess = clampIndex(point, count - 1);
  return load(b.branch(
                  load(guess, 0).equals(point), b.getIndexType(),
                  [&] { return guess; }, bisect),
              1);
}

// ml.recode

LogicalResult RecodeOp::inferShapes(ShapeContext &context) {
  ArrayRef<Extent> width = getShapeAttr().getValues();
  if (failed(requireText(context, getText())) ||
      failed(requirePairs(context, getOffsets(), "'offsets'")) ||
      failed(requireSizes(context, width, 1)))
    return failure();
  return context.addResult({nn::getShape(getText())[0], width[0]},
                           inferElementType());
}

void RecodeOp::lower(LoopBuilder &b) {
  nn::Shape shape = nn::getShape(getResult());
  b.forEach(shape[0], [&](ArrayRef<Expr> rows) {
    Expr row = rows[0], width = b.extent(shape[1]);
    auto write = [&](Expr column, Expr byte) {
      when(b, column < width, [&] {
        b.store(getResult(), {row, column}, byte.to(b.getI8Type()));
      });
    };
    auto encode = [&](Expr to, Expr point) {
      Expr more =
          (point < 0x800)
              .select(b.index(1), (point < 0x10000).select(b.index(2), 3));
      write(to, shiftRight(b.index(0xF80), more) | shiftRight(point, more * 6));
      forRange(b, b.index(0), more, [&](Expr last) {
        write(to + more - last, (shiftRight(point, last * 6) & 0x3F) | 0x80);
      });
      return State{to + more + 1};
    };
    auto step = [&](const State &at) {
      Expr from = at[0], to = at[1];
      Character old = readCharacter(b, getText(), row, from);
      Expr point = old.point + searchRanges(b, getOffsets(), old.point);
      Expr isInvalid = old.bytes.equals(1) & (old.point >= 0x80);
      State next = choose(
          b, (point < 0x80) | isInvalid,
          [&] {
            write(to,
                  isInvalid.select(loadByte(b, getText(), row, from), point));
            return State{to + 1};
          },
          [&] { return encode(to, point); });
      return State{from + old.bytes, next[0]};
    };
    Expr end = repeatWhile(
        b, {b.index(0), b.index(0)},
        [&](const State &at) { return loadByte(b, getText(), row, at[0]) > 0; },
        step)[1];
    forRange(b, end, width, [&](Expr column) {
      b.store(getResult(), {row, column}, b.constant(b.getI8Type(), 0));
    });
  });
}

// ml.match

LogicalResult MatchOp::inferShapes(ShapeContext &context) {
  if (failed(requireText(context, getText())) ||
      failed(requirePairs(context, getClasses(), "'classes'")) ||
      failed(requireTensor(context, getTransitions(), "'transitions'", 2,
                           "int64")))
    return failure();
  (void)context.requireAtMost(1, nn::product(getShape(getTransitions())),
                              "'transitions' is empty");
  return context.addResult(getShape(getText()), inferElementType());
}

/// Where the longest match from `start` ends, and its number of characters,
/// which is -1 if there is none.
static State findLongestMatch(LoopBuilder &b, MatchOp op, Expr row,
                              Expr start) {
  nn::Shape table = getShape(op.getTransitions());
  auto follow = [&](Expr state, Expr point) {
    Expr column = searchRanges(b, op.getClasses(), point);
    return b
        .load(op.getTransitions(), {clampIndex(state, b.extent(table[0] - 1)),
                                    clampIndex(column, b.extent(table[1] - 1))})
        .to(b.getIndexType());
  };
  Expr zero = b.index(0);
  Expr first =
      shiftRight(follow(zero, loadByte(b, op.getText(), row, start - 1)), 1);
  State last = repeatWhile(
      b, {start, b.index(-1), first, start, zero},
      [](const State &walk) { return walk[2] > 0; },
      [&](const State &walk) {
        Expr state = walk[2], at = walk[3], characters = walk[4];
        Character next = readCharacter(b, op.getText(), row, at);
        Expr entry = follow(state, next.point), accepts = (entry & 1) > 0;
        return State{accepts.select(at, walk[0]),
                     accepts.select(characters, walk[1]),
                     (next.point > 0).select(shiftRight(entry, 1), 0),
                     at + next.bytes, characters + 1};
      });
  last.truncate(2);
  return last;
}

void MatchOp::lower(LoopBuilder &b) {
  nn::Shape shape = getShape(getText());
  int64_t least = std::max<int64_t>(getMinCharactersAttr().getInt(), 0);
  b.forEach(shape[0], [&](ArrayRef<Expr> rows) {
    Expr row = rows[0], width = b.extent(shape[1]);
    auto mark = [&](Expr column, int64_t value) {
      b.store(getResult(), {row, column}, b.constant(b.getI8Type(), value));
    };
    forRange(b, b.index(0), width, [&](Expr column) { mark(column, 0); });
    auto search = [&](Expr start) {
      State match = findLongestMatch(b, *this, row, start);
      Expr isKept = match[1] >= least;
      Expr next = start + readCharacter(b, getText(), row, start).bytes;
      next = isKept.select(match[0].max(next), next);
      when(b, isKept, [&] {
        mark(start, firstMark);
        forRange(b, start + 1, next,
                 [&](Expr column) { mark(column, innerMark); });
      });
      return State{next};
    };
    repeatWhile(
        b, {b.index(0)}, [&](const State &at) { return at[0] < width; },
        [&](const State &at) {
          return choose(
              b, b.load(getText(), {row, at[0]}).equals(0),
              [&] { return State{at[0] + 1}; }, [&] { return search(at[0]); });
        });
  });
}

/// Calls `visit` for each marked byte of a row, with its column, the number of
/// its match and its position in that. `visit` updates one value, which is
/// returned after the number of matches.
static State visitMarks(LoopBuilder &b, Value marks, Expr row,
                        function_ref<Expr(Expr, Expr, Expr, Expr)> visit) {
  Expr zero = b.index(0);
  State last = nn::carry(
      b, zero, b.extent(getShape(marks)[1]), 1, {zero, zero, zero},
      [&](Expr column, State before) {
        Expr mark = b.load(marks, {row, column});
        return choose(
            b, mark.equals(0), [&] { return before; },
            [&] {
              Expr isFirst = mark.equals(firstMark);
              Expr count = isFirst.select(before[0] + 1, before[0]);
              Expr start = isFirst.select(column, before[2]);
              return State{count,
                           visit(column, count - 1, column - start, before[1]),
                           start};
            });
      });
  last.pop_back();
  return last;
}

// ml.measure_matches

LogicalResult MeasureMatchesOp::inferShapes(ShapeContext &context) {
  if (failed(requireText(context, getMarks(), "'marks'")))
    return failure();
  return context.addResult({getShape(getMarks())[0], 2}, inferElementType());
}

void MeasureMatchesOp::lower(LoopBuilder &b) {
  b.forEach(getShape(getMarks())[0], [&](ArrayRef<Expr> rows) {
    State sizes = visitMarks(b, getMarks(), rows[0],
                             [](Expr, Expr, Expr position, Expr longest) {
                               return longest.max(position + 1);
                             });
    for (auto [column, size] : llvm::enumerate(sizes))
      b.store(getResult(), {rows[0], b.index(column)}, size.to(b.getI64Type()));
  });
}

// ml.extract_matches

LogicalResult ExtractMatchesOp::inferShapes(ShapeContext &context) {
  ArrayRef<Extent> sizes = getShapeAttr().getValues();
  if (failed(requireText(context, getText())) ||
      failed(requireText(context, getMarks(), "'marks'")) ||
      failed(requireSizes(context, sizes, 2)))
    return failure();
  nn::Shape text = nn::getShape(getText()), marks = nn::getShape(getMarks());
  for (auto [own, other] : llvm::zip_equal(text, marks))
    (void)context.requireEqual(
        own, other, "the text has an extent of {0} where the marks have {1}");
  return context.addResult({text[0], sizes[0], sizes[1]}, inferElementType());
}

void ExtractMatchesOp::lower(LoopBuilder &b) {
  nn::Shape shape = nn::getShape(getResult());
  b.forEach(shape[0], [&](ArrayRef<Expr> rows) {
    Expr row = rows[0];
    b.loop({shape[1], shape[2]}, [&](ArrayRef<Expr> at) {
      b.store(getResult(), {row, at[0], at[1]}, b.constant(b.getI8Type(), 0));
    });
    visitMarks(b, getMarks(), row,
               [&](Expr column, Expr match, Expr position, Expr unused) {
                 when(b,
                      match.isBelow(b.extent(shape[1])) &
                          position.isBelow(b.extent(shape[2])),
                      [&] {
                        b.store(getResult(), {row, match, position},
                                b.load(getText(), {row, column}));
                      });
                 return unused;
               });
  });
}
