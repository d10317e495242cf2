"""A model's config file: which module it checks, within what bounds, and what should happen."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SPEC = ROOT / "spec"
_KEYWORD = re.compile(
    r"\b(CONSTANT|INVARIANT|PROPERT(?:Y|IES)|SPECIFICATION|INIT|NEXT|CONSTRAINT"
    r"|ACTION_CONSTRAINT|SYMMETRY|VIEW|CHECK_DEADLOCK)S?\b"
)


class CheckFailed(Exception):
    pass


@dataclass(frozen=True)
class Config:
    path: Path
    module: str
    violates: str | None
    body: str  # without comments

    @property
    def name(self) -> str:
        return self.path.relative_to(SPEC).with_suffix("").as_posix()

    @property
    def expectation(self) -> str:
        return f"violates {self.violates}" if self.violates else "ok"

    def lines_under(self, keyword: str) -> list[str]:
        _, *parts = _KEYWORD.split(self.body)
        return [
            " ".join(line.split())
            for found, text in zip(parts[::2], parts[1::2], strict=True)
            if found.replace("IES", "Y") == keyword
            for line in text.splitlines()
            if line.strip()
        ]

    def names_under(self, keyword: str) -> list[str]:
        return re.findall(r"\w+", " ".join(self.lines_under(keyword)))

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """A scratch directory with every module, so that a model may use one from any folder."""
        with tempfile.TemporaryDirectory(prefix="effectgate-tla-") as scratch:
            for module in [*SPEC.rglob("*.tla"), *self.path.parent.glob("*.tla")]:
                shutil.copy(module, scratch)
            yield Path(scratch)


def load(path: Path) -> Config:
    path = path.resolve()
    if not path.is_relative_to(SPEC) or path.suffix != ".cfg" or not path.is_file():
        raise CheckFailed(f"{path} is not a .cfg file or a folder under spec/.")
    text = path.read_text(encoding="utf-8")
    module = re.search(r"^\\\* module: (\w+)\s*$", text, re.MULTILINE)
    expect = re.search(r"^\\\* expect: (?:ok|violates (\w+))\s*$", text, re.MULTILINE)
    if not module or not expect:
        raise CheckFailed(
            f"{path} needs the comments `\\* module: NAME` and either `\\* expect: ok` "
            "or `\\* expect: violates PROPERTY`."
        )
    body = re.sub(r"\\\*[^\n]*|\(\*.*?\*\)", "", text, flags=re.DOTALL)
    return Config(path, module[1], expect[1], body)


def discover(paths: Sequence[Path]) -> list[Config]:
    files = {
        file.resolve()
        for path in paths
        for file in (path.rglob("*.cfg") if path.is_dir() else [path])
    }
    if not files:
        raise CheckFailed(f"There is no .cfg file in {', '.join(map(str, paths))}.")
    return [load(file) for file in sorted(files)]
