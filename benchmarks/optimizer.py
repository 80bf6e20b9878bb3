"""Our Muon beside torch.optim's, in the default model: error, and seconds in a fresh process."""

import statistics
import sys
import tempfile

from common import arguments, at_random, errors, filled_by, heading, hide, load, row


def run_with_torchs_optimizer():
    import torch

    from impute_cli.__main__ import main
    from impute_cli.models.nn import optimizer, training

    class TorchOptimizer(optimizer.Optimizer):
        def __init__(self, initial, muon, device, dtype):
            super().__init__(initial, muon, device, dtype)
            self._own = {k: w.clone().requires_grad_() for k, w in super().weights().items()}
            is_muon = {k: k.startswith(muon) and w.ndim == 2 for k, w in self._own.items()}
            hidden, rest = ([w for k, w in self._own.items() if is_muon[k] == x] for x in (1, 0))
            self._muon = [torch.optim.Muon([w], momentum=0.9) for w in hidden]
            self._adam = torch.optim.Adam(rest, betas=(0.9, 0.99), fused=True)

        def weights(self):
            return self._own

        def step(self, gradients, rate, decay):
            for weight, gradient in zip(self._own.values(), gradients, strict=True):
                weight.grad = gradient.float().contiguous()
            self._adam.param_groups[0]["lr"] = rate
            self._adam.step()
            for muon in self._muon:
                rows, columns = muon.param_groups[0]["params"][0].shape
                gain = max(1, rows / columns) ** 0.5  # torch's, on a tall matrix
                muon.param_groups[0].update(lr=6.3 * rate / gain, weight_decay=decay * gain)
                muon.step()
            for name, weight in self._own.items():
                self.parameters[name].data.copy_(weight.data)

    training.Optimizer = TorchOptimizer
    main()


if sys.argv[1:2] == ["impute"]:
    run_with_torchs_optimizer()
elif __name__ == "__main__":
    given, results = arguments(__doc__), []
    heading("table", "nrmse, ours", "seconds", "nrmse, torch's", "seconds")
    for name in given.only or ["housing", "concrete", "wine", "power", "titanic", "diamonds"]:
        truth, hidden = at_random(load(given.data, name, with_label=False), name)
        results.append([])
        for program in ("impute-cli", f"{sys.executable} {__file__}"):
            with tempfile.TemporaryDirectory() as folder:
                command = program + " impute {in} -o {out}"
                filled, seconds = filled_by(command, hide(truth, hidden), folder)
            results[-1] += [errors(truth, hidden, filled)[0], seconds]
        row(name, *results[-1])
    row("geometric mean", *map(statistics.geometric_mean, zip(*results, strict=True)))
