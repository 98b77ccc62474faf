// Attributes and constants, in both directions across the C interface.

#include "Scope.h"

#include "tenon/Registry/Attributes.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Origin.h"
#include "tenon/Support/Suggest.h"

using namespace tenon;

//===----------------------------------------------------------------------===//
// To the plugin
//===----------------------------------------------------------------------===//

const TenonAttribute *Scope::wrap(PlainAttribute attribute) {
  std::unique_ptr<AttributeView> view =
      AttributeView::create(std::move(attribute));
  return view ? &views.emplace_back(std::move(view))->get() : nullptr;
}

const TenonAttribute *Scope::wrap(NamedAttribute attribute) {
  if (auto list = dyn_cast<nn::ExtentsAttr>(attribute.getValue())) {
    TenonAttribute view{attribute.getName().data(), TENON_ATTRIBUTE_EXTENTS};
    view.data = wrap(list.getValues(), &view.count);
    return keep<TenonAttribute>(view);
  }
  if (std::optional<PlainAttribute> plain = toPlainAttribute(attribute))
    if (const TenonAttribute *view = wrap(std::move(*plain)))
      return view;
  refuse("the attribute '" + attribute.getName().strref() +
         (isa<SymbolRefAttr>(attribute.getValue())
              ? "' is a subgraph; read it with `subgraph`"
              : "' is of a kind that a plugin cannot read"));
  return nullptr;
}

const TenonAttribute *Scope::getConstant(TenonValue handle) {
  Value value = findValue(handle);
  ElementsAttr elements = value ? nn::getConstant(value) : ElementsAttr();
  if (!elements) {
    StringRef name = value ? getTensorName(value) : "";
    refuse((name.empty() ? "a value" : "'" + name.str() + "'") +
           " must be a constant");
    return nullptr;
  }
  const DataTypeInfo &info =
      *findDataType(nn::getDTypeName(elements.getElementType()));
  ArrayRef<char> bytes = nn::getBytes(elements);
  const void *data = bytes.data();
  if (!llvm::isAddrAligned(llvm::Align(info.bytes), data))
    data = std::memcpy(memory.Allocate(bytes.size(), info.bytes), data,
                       bytes.size());
  ArrayRef<int64_t> shape = cast<ShapedType>(value.getType()).getShape();
  return keep<TenonAttribute>(TenonAttribute{
      "value", TENON_ATTRIBUTE_TENSOR, 1,
      keep<TenonTensor>(TenonTensor{
          info.type, static_cast<int32_t>(shape.size()), shape.data(), data})});
}

DictionaryAttr Scope::getDictionary(TenonOp handle) {
  if (node && !handle)
    return node->getAttributes();
  DictionaryAttr found;
  if (Operation *op = findOp(handle)) {
    auto custom = dyn_cast<nn::CustomOp>(op);
    found = custom ? custom.getParametersAttr() : op->getAttrDictionary();
  }
  return found ? found : builder.getDictionaryAttr({});
}

const TenonAttribute *Scope::findOption(StringRef name) {
  std::vector<std::string> names;
  for (const PlainAttribute &option : options) {
    if (option.name == name)
      return wrap(option);
    names.push_back(option.name);
  }
  refuse("it reads the option '" + name + "', which it has not declared" +
         suggest(name, names));
  return nullptr;
}

const TenonAttribute *Scope::findAttribute(TenonOp handle, const char *name) {
  if (module && !handle)
    return findOption(name);
  Attribute found = node && !handle ? node->getOptionalAttribute(name)
                                    : getDictionary(handle).get(name);
  return found ? wrap(builder.getNamedAttr(name, found)) : nullptr;
}

const TenonAttribute *Scope::getAttributes(TenonOp handle, size_t *count) {
  SmallVector<TenonAttribute> list;
  if (module && !handle) {
    for (const PlainAttribute &option : options)
      list.push_back(*wrap(option));
    return keep<TenonAttribute>(list, count);
  }
  for (NamedAttribute attribute : getDictionary(handle))
    if (!isa<SymbolRefAttr>(attribute.getValue()))
      if (const TenonAttribute *view = wrap(attribute))
        list.push_back(*view);
  return keep<TenonAttribute>(list, count);
}

//===----------------------------------------------------------------------===//
// From the plugin
//===----------------------------------------------------------------------===//

Attribute Scope::unwrap(const TenonAttribute &attribute) {
  if (StringRef(attribute.name).empty()) {
    refuse("an attribute or a constant has no name");
    return {};
  }
  if (attribute.kind == TENON_ATTRIBUTE_EXTENTS) {
    nn::Shape list = unwrap(static_cast<const TenonExtent *>(attribute.data),
                            attribute.count);
    if (std::optional<SmallVector<int64_t>> numbers = nn::getStatic(list))
      return builder.getDenseI64ArrayAttr(*numbers);
    return nn::ExtentsAttr::get(builder.getContext(), list);
  }
  Attribute value = fromPluginAttribute(builder.getContext(), attribute);
  if (!value)
    refuse("the value for '" + Twine(attribute.name) + "' is not valid");
  return value;
}

NamedAttrList Scope::unwrap(const TenonAttribute *attributes, size_t count) {
  NamedAttrList list;
  for (const TenonAttribute &attribute : ArrayRef(attributes, count)) {
    Attribute value = unwrap(attribute);
    if (isa_and_present<nn::ExtentsAttr>(value))
      refuse("the attribute '" + Twine(attribute.name) +
             "' must be known at compile time; pass its extents as an input");
    else if (value)
      list.set(attribute.name, value);
  }
  return list;
}

Attribute Scope::fit(OperationName kind, const TenonAttribute &attribute) {
  Attribute value = unwrap(attribute);
  if (!value)
    return {};
  std::vector<std::string> known;
  for (StringAttr name : kind.getAttributeNames())
    known.push_back(name.str());
  if (!llvm::is_contained(known, attribute.name)) {
    refuse("'" + kind.getStringRef() + "' has no attribute '" + attribute.name +
           "'" + suggest(attribute.name, known));
    return {};
  }

  SmallVector<Attribute> forms{value};
  auto number = dyn_cast<IntegerAttr>(value);
  if (number) {
    forms.push_back(
        builder.getF64FloatAttr(static_cast<double>(number.getInt())));
    forms.push_back(builder.getUnitAttr());
  } else if (auto list = dyn_cast<DenseI64ArrayAttr>(value)) {
    ArrayRef<int64_t> numbers = list;
    forms.push_back(nn::ExtentsAttr::get(
        builder.getContext(), nn::Shape(numbers.begin(), numbers.end())));
  }
  std::string problem;
  ScopedDiagnosticHandler capture(
      builder.getContext(), [&](Diagnostic &found) { problem = found.str(); });
  for (Attribute form : forms) {
    NamedAttrList alone;
    alone.set(attribute.name, form);
    if (succeeded(
            kind.verifyInherentAttrs(alone, [&] { return emitError(loc); })))
      return isa<UnitAttr>(form) && !number.getInt() ? Attribute() : form;
  }
  refuse("in '" + kind.getStringRef() + "', " + problem);
  return {};
}

void Scope::setAttribute(TenonOp handle, const TenonAttribute *attribute) {
  Operation *op = findEditableOp(handle, "set an attribute");
  if (!op)
    return;
  if (auto custom = dyn_cast<nn::CustomOp>(op)) {
    NamedAttrList parameters(getDictionary(handle));
    for (NamedAttribute added : unwrap(attribute, 1))
      parameters.set(added.getName(), added.getValue());
    custom.setParametersAttr(parameters.getDictionary(op->getContext()));
    return;
  }
  Attribute value = fit(op->getName(), *attribute);
  if (failed)
    return;
  op->setInherentAttr(builder.getStringAttr(attribute->name), value);
  if (auto constant = dyn_cast<nn::ConstantOp>(op))
    constant.getResult().setType(
        cast<TensorType>(constant.getValue().getType()));
  // Shape rules and folders rely on what the verifier checks.
  check(succeeded(verify(op, /*verifyRecursively=*/false)));
}
