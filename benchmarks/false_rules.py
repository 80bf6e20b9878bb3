"""How many rules are found in 200 simulated tables that have none."""

import sys
import tempfile
from pathlib import Path

from impute_cli.jobs.inspect import inspect_table
from impute_cli.options import Options
from impute_cli.tables.source import FileSource

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from ruleless import ruleless

if __name__ == "__main__":
    first, n_found = int(sys.argv[1]) if sys.argv[1:] else 0, 0
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        for seed in range(first, first + 200):
            (table := ruleless(seed)).write_csv(file.name)
            for rule in inspect_table(FileSource(file.name), Options())["rules"]:
                print(f"table {seed}, of {table.height} rows: {rule['rule']}")
                n_found += 1
    print(f"{n_found} rules in 200 tables")
