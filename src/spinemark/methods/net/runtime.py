"""Running a network with ONNX Runtime, and reading bodies from the votes of its cells."""

import os

import numpy as np

from spinemark.candidates import CERTAIN
from spinemark.doubts import Doubt, Scope
from spinemark.errors import ModelError
from spinemark.methods.net import layout
from spinemark.model import Model

LEAST_LOGIT = -2.5
UPSIDE_DOWN = Doubt("upside_down", Scope.SCAN, "The scan looks upside down: check its orientation.")
MIRRORED = Doubt(
    "mirrored",
    Scope.SCAN,
    "The scan looks mirrored front to back, or turned face down: check its orientation.",
)


class Network:
    def __init__(self, model: Model, name: str, threads: int) -> None:
        # ONNX Runtime writes a device ID and queues an event as it is imported, unless this is set by then.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        # Idle threads would spin against NumPy's, and an arena would keep the largest scan's memory.
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        onnxruntime.disable_telemetry_events()
        try:
            self._session = onnxruntime.InferenceSession(
                model.arrays[name].tobytes(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise ModelError(f"The model's {name} network is missing or damaged.") from error

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, {"input": np.ascontiguousarray(batch, np.float32)})


def padded(array: np.ndarray, multiples: tuple[int, ...], fill: float) -> np.ndarray:
    """The array, lengthened at the end of each axis to a multiple."""
    widths = [(0, -length % multiple) for length, multiple in zip(array.shape, multiples, strict=True)]
    return np.pad(array, widths, constant_values=fill)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def elect(votes: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group votes (n, axes) that lie within 1 of each other, the strongest first.

    Returns each group's weights over the votes, (groups, n), which sum to 1, and its best logit.
    """
    strength, free = sigmoid(logits) ** 2, np.ones(len(votes), bool)
    weights, best = [], []
    while free.any():
        leader = np.flatnonzero(free)[logits[free].argmax()]
        share = strength * (free & (np.linalg.norm(votes - votes[leader], axis=1) < 1))
        distances = np.linalg.norm(votes - share @ votes / share.sum(), axis=1)
        weights.append(share / share.sum())
        best.append(logits[leader])
        free &= (share == 0) & (distances > 1.2)
    return np.reshape(weights, (len(best), len(votes))), np.array(best)


def presence(best_logits: np.ndarray) -> np.ndarray:
    """Log odds of a vertebra. Cells are trained on soft edges, which keeps their logits too modest."""
    return np.clip(2 * best_logits + 1, -CERTAIN, CERTAIN)


def flip_doubts(bodies: np.ndarray, presences: np.ndarray) -> tuple[Doubt, ...]:
    """What the bodies (n, channels) that are surely there say of the scan's orientation."""
    weights = sigmoid(presences) ** 4
    flipped = weights @ bodies[:, layout.FLIPS] / weights.sum() > -1
    return tuple(doubt for doubt, found in zip((UPSIDE_DOWN, MIRRORED), flipped, strict=True) if found)
