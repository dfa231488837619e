"""Copies of torch modules, so that reading leaves the user's own as it was."""

import copy
from typing import Any

from spikeport.errors import InputError, first_line


def copied(module: Any, origin: str, dtype: Any = None) -> Any:
    """In evaluation mode and on the CPU. Without a `dtype`, it is in single precision."""
    import torch

    class Detaching(torch.overrides.TorchFunctionMode):
        """Torch refuses to copy a computed tensor, such as a pruned weight or a kept activation."""

        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
                return args[0].detach().clone()
            return func(*args, **kwargs or {})

    # Sinabs copies a layer by building it anew, which fails for recurrent ones and for subclasses.
    plain = [part for _, part in torch.nn.Module.named_modules(module) if _is_of_sinabs(part)]
    copies = {id(part): object.__new__(type(part)) for part in plain}
    try:
        with Detaching():
            for part in plain:
                vars(copies[id(part)]).update(copy.deepcopy(vars(part), copies))
            own = copy.deepcopy(module, copies)
        return torch.nn.Module.to(own, "cpu", dtype or torch.float32).eval()
    except Exception as error:
        raise InputError(
            f"{origin} cannot be copied ({first_line(error)}), and only a copy is traced. Export "
            "it to an .onnx file yourself, and give that."
        ) from None


def _is_of_sinabs(module: Any) -> bool:
    return any(kind.__module__.startswith("sinabs.") for kind in type(module).__mro__)
