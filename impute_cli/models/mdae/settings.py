"""mDAE's settings. A zero lets the table's size and the effort decide."""

from typing import Annotated, Literal

from msgspec import Meta

from impute_cli.models.contract import NoSettings, Task

Share = Annotated[float, Meta(ge=0, le=0.9)]
Steps = Annotated[
    int, Meta(ge=0, le=10**8, description="Training steps; 0 goes by size and effort")
]
BatchSize = Annotated[
    int, Meta(ge=0, le=1 << 17, description="Rows in a step; 0 goes by size and device")
]
Blocks = Annotated[int, Meta(ge=0, le=16, description="Residual blocks")]
Rate = Annotated[float, Meta(gt=0, le=1, description="Peak learning rate")]


class NetworkSettings(NoSettings, frozen=True):
    steps: Steps = 0
    batch: BatchSize = 0
    rate: Rate = 0.003
    width: Annotated[
        int,
        Meta(ge=0, le=2048, description="Units in a hidden layer; 0 goes by the table and effort"),
    ] = 0
    blocks: Blocks = 2


class MdaeSettings(NetworkSettings, frozen=True):
    mu: Annotated[
        Share | Literal["auto"],
        Meta(description="Mean share of a row's cells hidden in a step; auto tries several"),
    ] = 0.3
    trees: Annotated[
        int,
        Meta(
            ge=0,
            le=1_000,
            description="Most extra trees for a column, beside the network; 0 for none",
        ),
    ] = 48
    iterations: Annotated[
        int, Meta(ge=1, le=100, description="Passes; each further one is fed the last one's fills")
    ] = 1


class SeriesSettings(NetworkSettings, frozen=True):
    mu: Annotated[
        float, Meta(ge=0.01, le=0.9, description="Share of the readings cut out in outages")
    ] = 0.25


def width_of(settings: NetworkSettings, is_intricate: bool, task: Task) -> int:
    """Labels and time need more units than numbers alone do."""
    return settings.width or (128 if is_intricate else 96) + 64 * (
        task.run.effort == "thorough" and not task.is_small
    )
