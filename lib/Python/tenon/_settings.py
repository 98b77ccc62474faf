"""ONNX Runtime's options for a session and for a run."""

import enum
from dataclasses import dataclass, field

from tenon._errors import Error


class GraphOptimizationLevel(enum.IntEnum):
    """`ORT_DISABLE_ALL` turns fusions off. The other levels are all the same."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Has no effect."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


def _get_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Error(f"there is no configuration entry {key!r}")
    return entries[key]


@dataclass(slots=True)
class SessionOptions:
    """The first two settings count. The rest tune only ONNX Runtime, and are ignored."""

    intra_op_num_threads: int = 0
    """The threads of a run. With 0, there is one for each CPU."""
    graph_optimization_level: GraphOptimizationLevel = (
        GraphOptimizationLevel.ORT_ENABLE_ALL
    )
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """The entry can be read back, and has no other effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _get_entry(self._entries, key)


@dataclass(slots=True)
class RunOptions:
    """The first setting counts. The rest tune only ONNX Runtime, and are ignored."""

    terminate: bool = False
    """Setting it ends every run that has these options with an `Error`, now and later."""
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """The entry can be read back, and has no other effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _get_entry(self._entries, key)
