"""The training loop of one network: seeded, resumable, on a GPU if there is one."""

import hashlib
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from spinemark.cases import Case
from spinemark.core.files import atomic_write
from spinemark.networks.roles import FitOptions
from spinemark.networks.training.sampling import Sampler

Batch = dict[str, Tensor]

_STEPS_PER_CHECKPOINT = 100
_LEARNING_RATE = 4e-3
_FINE_TUNING_RATE = 4e-4
_WARMUP_STEPS = 50
_DECAY_FRACTION = 0.7
"""The learning rate falls linearly to 0 over this last fraction of the steps."""
_MAX_GRADIENT_NORM = 5


@dataclass(frozen=True)
class Stage:
    """One network's architecture, sampler and loss, with the schedule that trained the shipped weights."""

    name: str
    """The name of its array in a model file."""
    network: Callable[[], nn.Module]
    sampler: Callable[[Sequence[Case]], Sampler]
    loss: Callable[[tuple[Tensor, ...], Batch], Tensor]
    steps: int
    """At an effort of 1."""
    batch_size: int
    example_shape: tuple[int, ...]
    """The shape of the input with which the network is traced for export."""
    free_axes: tuple[int, ...]
    """The input's axes whose length may differ from the example's."""
    fine_tuning_rate: float = _FINE_TUNING_RATE
    fine_tuning_share: float = 1.0
    """Of the steps, when another model's weights are fine-tuned."""
    kept_layers: tuple[str, ...] = ()
    """Fine-tuning leaves the layers with these names as they are, which saves their backward pass."""
    frozen_norm_share: float = 0.0
    """The last fraction of the steps, in which batch norms keep their running statistics, as at inference.

    A batch of a few samples has statistics of its own, on which a network would otherwise come to rely.
    """


def train(stage: Stage, cases: Sequence[Case], options: FitOptions) -> nn.Module:
    """Train one network.

    Args:
        stage: The network and its schedule.
        cases: The labelled scans, for the stage's sampler.
        options: With `start_from`, that model's weights are fine-tuned. With `checkpoints`, an interrupted
            run resumes if its seed, effort, starting model and labels are the same.

    Returns:
        The trained network, on the device that trained it.
    """
    torch.set_num_threads(options.threads)
    torch.manual_seed(options.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = stage.network().to(device)
    if options.start_from:
        _load_weights(network, options.start_from.arrays[stage.name])
        for name in stage.kept_layers:
            network.get_submodule(name).requires_grad_(False)
    for parameter in network.parameters():
        parameter.data = _channels_last(parameter.data)
    optimizer = _Optimizer(network)

    steps = max(
        2, round(stage.steps * options.effort * (stage.fine_tuning_share if options.start_from else 1))
    )
    checkpoint = _checkpoint_path(stage, steps, cases, options)
    stateful = {"network": network, "muon": optimizer.muon, "adam": optimizer.adam}
    done = 0
    if checkpoint and checkpoint.exists():
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        done = state["done"]
        for name, part in stateful.items():
            part.load_state_dict(state[name])

    sampler = stage.sampler(cases)
    peak_rate = stage.fine_tuning_rate if options.start_from else _LEARNING_RATE
    for step in range(done + 1, steps + 1):
        network.train(step <= (1 - stage.frozen_norm_share) * steps)
        batch = _sample_batch(sampler, np.random.default_rng([options.seed, step]), stage.batch_size, device)
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            outputs = network(_channels_last(batch["input"]))
        stage.loss(tuple(output.float() for output in outputs), batch).backward()
        warmup, decay = step / _WARMUP_STEPS, (steps + 1 - step) / (_DECAY_FRACTION * steps)
        optimizer.step(peak_rate * min(warmup, 1, decay))
        if checkpoint and (step % _STEPS_PER_CHECKPOINT == 0 or step == steps):
            state = {"done": step} | {name: part.state_dict() for name, part in stateful.items()}
            with atomic_write(checkpoint) as partial:
                torch.save(state, partial)
        options.progress(f"{stage.name} network", step, steps)
    return network


def _checkpoint_path(stage: Stage, steps: int, cases: Sequence[Case], options: FitOptions) -> Path | None:
    """Name the checkpoint by a digest of the run, so that a different run does not resume from it."""
    if not options.checkpoints:
        return None
    settings = (options.seed, steps, options.start_from and options.start_from.digest)
    centers = [case.labels.centers_lps.tolist() for case in cases]
    digest = hashlib.sha256(repr((settings, centers)).encode()).hexdigest()
    return options.checkpoints / f"{stage.name}-{digest[:12]}.pt"


def export(stage: Stage, network: nn.Module) -> np.ndarray:
    """Export a network as the uint8 bytes of an ONNX file. Its weights keep their names, for fine-tuning."""
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.cpu().eval(),
            (torch.zeros(stage.example_shape),),
            stream,
            input_names=["input"],
            dynamic_axes={"input": list(stage.free_axes)},
            do_constant_folding=False,
            opset_version=17,
            dynamo=False,
        )
    return np.frombuffer(stream.getvalue(), np.uint8)


class _Float32Muon(torch.optim.Muon):
    """PyTorch's Muon orthogonalises in bfloat16, which takes ten times as long where that is emulated."""

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        linear, cubic, quintic = group["ns_coefficients"]
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - group["momentum"])
            update = matrix.grad.lerp(momentum, group["momentum"])
            is_tall = update.shape[0] > update.shape[1]
            update = (update.T if is_tall else update) / update.norm().clamp(min=group["eps"])
            for _ in range(group["ns_steps"]):  # Newton-Schulz iteration.
                gram = update @ update.T
                update = linear * update + (cubic * gram + quintic * gram @ gram) @ update
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.add_(update.T if is_tall else update, alpha=-0.2 * max(matrix.shape) ** 0.5 * group["lr"])


class _Optimizer:
    """Muon, which needs few steps, for the hidden layers, and Adam for the rest."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        # A hidden convolution has no bias, because batch normalisation follows it.
        self._hidden_weights = [
            layer.weight
            for layer in network.modules()
            if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d)
            and layer.bias is None
            and layer.weight.requires_grad
        ]
        # Muon takes matrices. These share their memory with the kernels.
        self._matrices = [self._as_matrix(weight.data) for weight in self._hidden_weights]
        muon_type = torch.optim.Muon if _has_bfloat16(self._matrices[0].device) else _Float32Muon
        self.muon = muon_type(self._matrices, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
        other_parameters = [
            p for p in network.parameters() if not any(p is weight for weight in self._hidden_weights)
        ]
        self.adam = torch.optim.AdamW(other_parameters, betas=(0.9, 0.98), weight_decay=0.01)

    @staticmethod
    def _as_matrix(kernel: Tensor) -> Tensor:
        """View a kernel as (outputs, inputs). 2D and 3D kernels are stored with their channels last."""
        return (kernel.movedim(1, -1) if kernel.ndim > 3 else kernel).flatten(1)

    def step(self, rate: float) -> None:
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)
        for matrix, weight in zip(self._matrices, self._hidden_weights, strict=True):
            matrix.grad = self._as_matrix(weight.grad)
        for optimizer in (self.muon, self.adam):
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        self._network.zero_grad()


def _sample_batch(sampler: Sampler, rng: np.random.Generator, size: int, device: torch.device) -> Batch:
    samples = [sampler(rng) for _ in range(size)]
    return {
        name: torch.from_numpy(np.array([sample[name] for sample in samples], np.float32)).to(device)
        for name in samples[0]
    }


def _channels_last(tensor: Tensor) -> Tensor:
    """Use the memory layout in which 2D and 3D convolutions train fastest."""
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.clone(memory_format=formats[tensor.ndim]) if tensor.ndim in formats else tensor


def _has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is native. It then more than halves the time; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _load_weights(network: nn.Module, onnx_bytes: np.ndarray) -> None:
    """Load the weights of an exported network, by name."""
    graph = onnx.load_from_string(onnx_bytes.tobytes()).graph
    weights = {array.name: torch.tensor(onnx.numpy_helper.to_array(array)) for array in graph.initializer}
    # The exporter stores equal arrays once, and names the others with identity nodes.
    weights |= {
        n.output[0]: weights[n.input[0]]
        for n in graph.node
        if n.op_type == "Identity" and n.input[0] in weights
    }
    # The heads that a model of format 1 lacks keep their random initialisation.
    network.load_state_dict(network.state_dict() | weights)
