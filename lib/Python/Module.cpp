// The module's entry point, and the conversions of texts and tensors.

#include "Native.h"
#include "Threads.h"

#include "tenon/Support/DataTypes.h"

using namespace tenon;
using namespace tenon::python;

nb::str python::toPython(std::string_view text) {
  PyObject *decoded = PyUnicode_DecodeUTF8(text.empty() ? "" : text.data(),
                                           std::ssize(text), "surrogateescape");
  if (!decoded)
    throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

nb::list python::toPython(const std::vector<std::string> &texts) {
  nb::list list;
  for (const std::string &text : texts)
    list.append(toPython(text));
  return list;
}

std::string python::fromPython(nb::handle text) {
  auto bytes = nb::cast<nb::bytes>(
      nb::isinstance<nb::bytes>(text)
          ? nb::borrow(text)
          : text.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

void python::raiseError(std::string_view message, TenonStatus status) {
  nb::object kind = nb::module_::import_("tenon._errors").attr("Error");
  nb::object error = kind(toPython(message));
  error.attr("_status") = static_cast<int>(status);
  PyErr_SetObject(kind.ptr(), error.ptr());
  throw nb::python_error();
}

TensorArgument::TensorArgument(nb::handle pair)
    : dtype(nb::cast<int32_t>(pair[0])),
      array(nb::cast<decltype(array)>(pair[1], /*convert=*/false)) {
  const DataTypeInfo *type = findDataType(dtype);
  if (!type || type->bytes != array.itemsize())
    throw nb::value_error("the array does not have the type that is stated");
}

size_t python::getByteSize(const TenonTensor &tensor) {
  return tensorByteSize(std::span(tensor.shape, tensor.rank),
                        findDataType(tensor.dtype)->bytes)
      .value_or(0);
}

static nb::dlpack::dtype getBitsType(size_t bytes) {
  return {static_cast<uint8_t>(nb::dlpack::dtype_code::UInt),
          static_cast<uint8_t>(bytes * 8), 1};
}

nb::tuple python::toPython(const TenonTensor &tensor, nb::handle owner) {
  std::vector<size_t> shape(tensor.shape, tensor.shape + tensor.rank);
  // NumPy refuses a null pointer even for no elements.
  static int64_t nothing;
  nb::ndarray<nb::numpy> array(tensor.data ? const_cast<void *>(tensor.data)
                                           : &nothing,
                               shape.size(), shape.data(), owner, nullptr,
                               getBitsType(findDataType(tensor.dtype)->bytes));
  return nb::make_tuple(tensor.dtype,
                        array.cast(owner.is_valid() ? nb::rv_policy::automatic
                                                    : nb::rv_policy::copy));
}

/// NumPy takes no bfloat16 through DLPack, so this shows it as uint16.
static nb::object viewBFloat16(const nb::ndarray<nb::ro> &given) {
  if (given.dtype().code !=
          static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat) ||
      given.itemsize() != 2 || given.device_type() != nb::device::cpu::value)
    return nb::none();
  std::vector<size_t> shape(given.shape_ptr(),
                            given.shape_ptr() + given.ndim());
  using Array = nb::ndarray<nb::ro>;
  nb::capsule owner(new Array(given), [](void *kept) noexcept {
    delete static_cast<Array *>(kept);
  });
  return nb::ndarray<nb::numpy, nb::ro>(given.data(), shape.size(),
                                        shape.data(), owner, given.stride_ptr(),
                                        getBitsType(2))
      .cast();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's signature.
NB_MODULE(_native, module) {
  // Users' global variables may hold models until after the module is gone.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = tenon_version();
  nb::dict types;
  for (const DataTypeInfo &info : dataTypeTable)
    types[nb::int_(static_cast<int>(info.type))] = info.name;
  module.attr("DATA_TYPES") = types;
  module.def("view_bfloat16", viewBFloat16, nb::arg("array"));
  watchProcess();
  bindModel(module);
  bindScope(module);
  bindCompiler(module);
  bindChecksum(module);
}
