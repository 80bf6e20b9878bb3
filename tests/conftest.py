import os

import pytest
from hypothesis import HealthCheck, settings
from networks import nightly_bundle
from support import SAMPLES, cli

# Test workers share the cores, and torch's idle threads would spin against each other.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
for name in [name for name in os.environ if name.startswith("IMPUTE_CLI_")]:
    del os.environ[name]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def homes_bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundles") / "homes.impute"
    cli("fit", SAMPLES / "homes.csv", "-o", path)
    return path


@pytest.fixture(scope="session")
def greenhouse_bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundles") / "greenhouse.impute"
    cli("fit", SAMPLES / "greenhouse.csv", "-o", path)
    return path


@pytest.fixture
def nightly():
    """The command line that cron would run."""
    with open("plant.impute", "wb") as file:
        nightly_bundle().write(file)
    return "impute", "-b", "plant.impute", "-q"
