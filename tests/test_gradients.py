"""The gradients that are spelt out are those that autograd finds, in numpy and in torch."""

from functools import partial

import numpy as np
import pytest
import torch

from impute_cli.models.arrays import to_device, to_numpy
from impute_cli.models.cells.network import Pass, new_network
from impute_cli.models.contract import LEVELS, Shape
from impute_cli.models.mdae import heads
from impute_cli.models.mdae.many_labels import ManyLabels
from impute_cli.models.nn.network import Trunk, new_layer, new_trunk
from impute_cli.models.nn.training import by_autograd

SHAPE, N_ROWS, WIDTH = Shape(3, (2, 4)), 40, 16
CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
)
every_device = pytest.mark.parametrize("device", ["cpu", "cpu:0", CUDA])


def assert_as_autograd(loss_of, spelt_out, network, arrays, device, size=0.25):
    rng = np.random.default_rng(1)
    network = {name: noise(rng, *own.shape) * size for name, own in network.items()}

    def on(device):
        weights = {name: to_device(own, device) for name, own in network.items()}
        return weights, [to_device(own, device) for own in arrays]

    expected, found = by_autograd(loss_of)(*on("cpu:0"), 0), {}
    spelt_out(*on(device), found)
    for name, own in expected.items():
        assert own.any() == (name in found)
        assert np.allclose(to_numpy(found.get(name, own)), own.numpy(), atol=2e-3, rtol=2e-3), name


def noise(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@every_device
@pytest.mark.parametrize("is_series", [False, True])
def test_through_the_trunk_and_a_read_out(is_series, device):
    rng = np.random.default_rng(0)
    network = new_trunk(7, WIDTH, 2, rng) | heads.new_heads(SHAPE, WIDTH, 3, rng)
    read_out = heads.read_out
    if is_series:
        network |= new_layer("gates", WIDTH, 2 * 3, rng) | {"prior": np.zeros((2, 3))}
        read_out = partial(heads.bend_the_line, np.array([0.3, 0.7]))
    arrays = [noise(rng, N_ROWS, *shape) for shape in ([7], [3, 3], [3], [6])]
    arrays.append((rng.random((2, N_ROWS, WIDTH)) > 0.3) * np.float32(1.4))

    def loss_of(weights, batch):
        features, guesses, of_numbers, of_logits, dropout = batch
        numbers, logits, _ = read_out(weights, Trunk(weights, features, dropout).hidden, guesses)
        return (numbers * of_numbers).sum() + (logits * of_logits).sum()

    def spelt_out(weights, batch, gradients):
        features, guesses, of_numbers, of_logits, dropout = batch
        trunk = Trunk(weights, features, dropout)
        slopes = read_out(weights, trunk.hidden, guesses).back(of_numbers, of_logits, gradients)
        trunk.back(slopes, gradients)

    assert_as_autograd(loss_of, spelt_out, network, arrays, device)


@every_device
def test_through_the_quantile_loss(device):
    rng = np.random.default_rng(0)
    network = heads.new_spread(SHAPE, WIDTH, rng) | {"hidden": np.zeros((N_ROWS, WIDTH))}

    def loss_of(weights, batch):
        quantiles = heads.error_quantiles(weights, weights["hidden"])
        misses = batch[0][..., None] - quantiles
        pinball = (misses * (torch.tensor(LEVELS) - (misses < 0).float())).sum(2)
        widths = (quantiles[..., -1] - quantiles[..., 0]).detach()
        return (pinball / (widths + 0.03) * batch[1]).sum() / N_ROWS

    def spelt_out(weights, batch, gradients):
        gradients["hidden"] = heads.through_quantile_loss(
            weights, weights["hidden"], *batch, gradients
        )

    arrays = [noise(rng, N_ROWS, 3), 100 * abs(noise(rng, N_ROWS, 3))]
    assert_as_autograd(loss_of, spelt_out, network, arrays, device)


@every_device
def test_through_the_network_of_cells(device):
    rng = np.random.default_rng(0)
    arrays = [
        noise(rng, N_ROWS, 7),
        rng.integers(5, size=N_ROWS),
        noise(rng, N_ROWS, 4),
        noise(rng, N_ROWS),
    ]

    def loss_of(weights, batch):
        return (Pass(weights, *batch[:3]).fills * batch[3]).sum()

    def spelt_out(weights, batch, gradients):
        made = Pass(weights, *batch[:3])
        made.back(made.back_to_hidden(batch[3], gradients), gradients)

    assert_as_autograd(loss_of, spelt_out, new_network(7, 4, 6, WIDTH, 2, rng), arrays, device)


@every_device
def test_through_the_embeddings_of_many_labels(device):
    rng, many = np.random.default_rng(0), ManyLabels(Shape(0, (7, 5)), 4)
    x = rng.integers(5, size=(N_ROWS, 2)).astype(np.float32)
    is_hidden = np.float32(np.arange(N_ROWS)[:, None] % 5 == [0, 1])

    def passed(weights, x, is_hidden):
        seen = many.rows_of(x, 1 - is_hidden)
        return seen, Trunk(weights, many.embedded(weights, x[:, :0], seen))

    def loss_of(weights, batch):
        z = many.whole(weights, passed(weights, *batch)[1].hidden, batch[0][:, :0])
        return (
            -(z.gather(1, batch[0].long() + torch.tensor([0, 7])).log() * batch[1]).sum() / N_ROWS
        )

    def spelt_out(weights, batch, gradients):
        seen, trunk = passed(weights, *batch)
        many.add_slopes(weights, trunk.hidden, *batch, slopes := 0 * trunk.hidden, gradients)
        many.back(weights, seen, trunk.back(slopes, gradients), gradients)

    network = new_trunk(many.n_features, WIDTH, 1, rng) | many.new(WIDTH, rng)
    assert_as_autograd(loss_of, spelt_out, network, [x, is_hidden], device, size=0.08)
