"""Copies of torch modules, so that reading leaves the user's own as it was."""

import copy
from typing import Any

from spikeport.errors import InputError, first_line


def copied(module: Any, origin: str) -> Any:
    """In evaluation mode, in single precision and on the CPU."""
    import torch

    class Detaching(torch.overrides.TorchFunctionMode):
        """Torch refuses to copy a computed tensor, such as a pruned weight or a kept activation."""

        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
                return args[0].detach().clone()
            return func(*args, **kwargs or {})

    try:
        with Detaching():
            own = copy.deepcopy(module)
        return own.cpu().float().eval()
    except Exception as error:
        raise InputError(
            f"{origin} cannot be copied ({first_line(error)}), and only a copy is traced. Export "
            "it to an .onnx file yourself, and give that."
        ) from None
