// The TensorFlow frontend's entry point.

#ifndef TENON_FRONTEND_TENSORFLOW_READER_H
#define TENON_FRONTEND_TENSORFLOW_READER_H

#include <string_view>

namespace tenon {
class Registry;

namespace tf_frontend {

constexpr std::string_view formatName = "tf";

constexpr std::string_view savedModelAdvice =
    "this is a TensorFlow SavedModel; freeze it first: pass a signature of "
    "tf.saved_model.load() to convert_variables_to_constants_v2(), and save "
    "the result's graph with tf.io.write_graph()";

/// Adds the model parser and every node parser.
void registerFrontend(Registry &registry);
void registerOps(Registry &registry);

} // namespace tf_frontend
} // namespace tenon

#endif // TENON_FRONTEND_TENSORFLOW_READER_H
