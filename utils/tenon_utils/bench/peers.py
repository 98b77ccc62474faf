"""Opens a model in ONNX Runtime or OpenVINO, at each setting that may be its best."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata

import onnxruntime as ort

from tenon_utils import models
from tenon_utils.bench.suite import Workload
from tenon_utils.bench.timing import Contender


def open_onnxruntime(
    workload: Workload, threads: int, config: dict[str, str]
) -> Contender:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = models.ERRORS_ONLY
    for name, size in workload.sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    for key, value in {"session.intra_op.allow_spinning": "1", **config}.items():
        options.add_session_config_entry(key, value)
    session = ort.InferenceSession(workload.path, options, ["CPUExecutionProvider"])
    # Bound tensors spare it Python's conversions, as Tenon is spared them.
    binding = session.io_binding()
    for name, array in workload.inputs.items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    run = partial(session.run_with_iobinding, binding)
    return Contender(run, binding.copy_outputs_to_cpu)


def try_onnxruntime(workload: Workload, threads: int) -> list[Contender]:
    """One session for each way in which it can share out a loop."""
    schedules = [{}, {"session.dynamic_block_base": "4"}] if threads > 1 else [{}]
    return [open_onnxruntime(workload, threads, config) for config in schedules]


def try_openvino(workload: Workload, threads: int) -> list[Contender]:
    import openvino

    core = openvino.Core()
    model = core.read_model(workload.path)
    model.reshape({name: list(array.shape) for name, array in workload.inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        # Left alone, it uses bfloat16 where it can, and int8 for some activations.
        "INFERENCE_PRECISION_HINT": "f32",
        "KV_CACHE_PRECISION": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    for name, array in workload.inputs.items():
        request.set_tensor(name, openvino.Tensor(array))
    run = partial(request.infer, share_outputs=True)
    return [Contender(run, lambda: [t.data.copy() for t in request.output_tensors])]


@dataclass(frozen=True)
class Peer:
    title: str
    package: str
    open: Callable[[Workload, int], list[Contender]]

    def describe(self) -> str:
        return f"{self.title} {metadata.version(self.package)}"


ONNX_RUNTIME = Peer("ONNX Runtime", "onnxruntime", try_onnxruntime)
PEERS = {"ort": ONNX_RUNTIME, "openvino": Peer("OpenVINO", "openvino", try_openvino)}
