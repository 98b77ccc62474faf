"""ONNX Runtime's exception classes, and which of them a Tenon error stands for."""

from tenon._errors import Error, Status

NAMES = [
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "NoModel",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
]
CLASSES: dict[str, type[Error]] = {
    name: type(name, (Error,), {"__module__": __name__}) for name in NAMES
}


def _join(name: str, bases: list[str], *others: type[Exception]) -> type[Error]:
    parents = (*(CLASSES[base] for base in bases), *others)
    return type(name, parents, {"__module__": __name__})


# Where ONNX Runtime's choice depends on the op or on its own phases, an error is an instance
# of each class that it may choose.
ModelError = _join(
    "ModelError", ["Fail", "InvalidGraph", "InvalidProtobuf", "NotImplemented"]
)
InputError = _join("InputError", ["InvalidArgument"], ValueError)
NodeError = _join("NodeError", ["Fail", "InvalidArgument", "RuntimeException"])
# An exception that crosses to another process is pickled by its class's name.
globals().update(CLASSES)

_BY_STATUS: dict[int, type[Error]] = {
    Status.INVALID_ARGUMENT: InputError,
    Status.INVALID_MODEL: ModelError,
    Status.RUN_FAILED: NodeError,
}


def translate(error: Error, is_file_missing: bool = False) -> Error:
    if is_file_missing:
        return CLASSES["NoSuchFile"](*error.args)
    return _BY_STATUS.get(error._status, CLASSES["Fail"])(*error.args)
