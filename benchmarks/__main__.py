import argparse
from importlib import import_module
from pathlib import Path

PARTS = ("sent", "coding", "quality", "languages", "speed", "scale", "listings", "erasing", "feeds", "turns", "sizing")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="See docs/benchmarks.md.")
parser.add_argument("part", choices=PARTS)
parser.add_argument("--data", type=Path, required=True, help="the folder with LoCoMo, BEAM and PrefEval")
parser.add_argument("--work", type=Path, default=Path(".bench"), help="where built stores are kept between runs")

if __name__ == "__main__":
    arguments = parser.parse_args()
    if not (arguments.data / "beam").is_dir():
        parser.error(f"{arguments.data} does not hold the data. docs/benchmarks.md says where to download it.")
    arguments.work.mkdir(exist_ok=True)
    import_module(f"benchmarks.{arguments.part}").run(arguments.data, arguments.work)
