// What the parts of the module `tenon._native` share. The package's Python code
// gives them their public form.

#ifndef TENON_LIB_PYTHON_NATIVE_H
#define TENON_LIB_PYTHON_NATIVE_H

#include "tenon/Runtime.h"
#include "tenon/Support/Result.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

namespace tenon::python {
namespace nb = nanobind;

void bindChecksum(nb::module_ &module);
void bindCompiler(nb::module_ &module);
void bindModel(nb::module_ &module);
void bindScope(nb::module_ &module);

/// A name from a model may hold any bytes, which survive the way there and
/// back.
nb::str toPython(std::string_view text);
nb::list toPython(const std::vector<std::string> &texts);
std::string fromPython(nb::handle text);

/// Raises `tenon.Error`.
[[noreturn]] void raiseError(std::string_view message,
                             TenonStatus status = TENON_INVALID_MODEL);

/// A tensor crosses as a tuple of its TenonDataType and a dense array, whose
/// own type only has the right width.
class TensorArgument {
public:
  explicit TensorArgument(nb::handle pair);

  TenonTensor view() const {
    return {dtype, static_cast<int32_t>(array.ndim()), array.shape_ptr(),
            array.data()};
  }
  std::string_view bytes() const {
    return {static_cast<const char *>(array.data()), array.nbytes()};
  }

private:
  int32_t dtype;
  nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu> array;
};

size_t getByteSize(const TenonTensor &tensor);

/// Gives such a tuple. The array keeps `owner`, or with none, is a copy.
nb::tuple toPython(const TenonTensor &tensor, nb::handle owner = {});

} // namespace tenon::python

#endif // TENON_LIB_PYTHON_NATIVE_H
