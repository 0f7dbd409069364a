"""A network's linear layers in 8-bit integers, which ONNX Runtime multiplies faster on a CPU than torch does floats.

Each layer is a graph of one operation. Exporting a whole network would take longer than most recordings gain by it.
"""

from copy import deepcopy
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)

_FEWEST_WEIGHTS = 2**16  # of a layer that is worth a call into another library
_LARGEST_WEIGHT = 63  # Without VNNI, two products are summed in 16 bits, which weights of a full 8 bits would overflow.
_OPERATIONS = "com.microsoft"


class Int8Linear(nn.Module):
    """Each output has its own scale of weights, and each token its own of inputs, since a few tokens are huge."""

    def __init__(self, linear: nn.Linear) -> None:
        import onnxruntime
        from onnx import TensorProto, helper, numpy_helper

        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias  # Some networks read them without calling the layer.
        integers, scales = _scaled(linear.weight.detach(), _LARGEST_WEIGHT)
        constants = {"weights": integers.round().T.to(torch.int8), "scales": scales.flatten()}
        graph = helper.make_graph(
            [helper.make_node("DynamicQuantizeMatMul", ["inputs", *constants], ["outputs"], domain=_OPERATIONS)],
            "linear",
            [helper.make_tensor_value_info("inputs", TensorProto.FLOAT, [None, linear.in_features])],
            [helper.make_tensor_value_info("outputs", TensorProto.FLOAT, [None, linear.out_features])],
            [numpy_helper.from_array(np.ascontiguousarray(value), name) for name, value in constants.items()],
        )
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        model.opset_import.append(helper.make_opsetid(_OPERATIONS, 1))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Threads each take their own frames instead.
        options.enable_cpu_mem_arena = False  # of which every layer would keep its own
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def forward(self, inputs: Tensor) -> Tensor:
        tokens, scales = _scaled(inputs.reshape(-1, inputs.shape[-1]), 1)
        outputs = torch.from_numpy(self.session.run(None, {"inputs": tokens.numpy()})[0]).mul_(scales)
        return (outputs if self.bias is None else outputs.add_(self.bias)).view(*inputs.shape[:-1], -1)


def _scaled(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Divide each row so that it reaches up to `largest`. Return the rows and their divisors."""
    scales = rows.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / largest
    return rows / scales, scales


def in_int8(network: Network) -> Network:
    """Return a copy for inference, or the network itself where there is nothing that is known to get faster."""
    layers = [each for each in network.modules() if type(each) is nn.Linear and each.weight.numel() >= _FEWEST_WEIGHTS]
    if not layers or layers[0].weight.device.type != "cpu" or "AVX" not in torch.backends.cpu.get_cpu_capability():
        return network
    return deepcopy(network, memo={id(layer): Int8Linear(layer) for layer in layers})
