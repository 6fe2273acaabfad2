"""Finding a dataset's rows, on the Hub or on disk, and deciding which are for training and which for evaluation."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from rltasks.errors import ConfigError, check_names, unknown
from rltasks.sources.hf.cells import Row, cell_of
from rltasks.sources.hf.files import SUFFIXES, HeaderTest, read_file, suffix_of
from rltasks.sources.hf.presets import is_benchmark, preset_of
from rltasks.task import Split

USES: dict[str, Split | None] = {"train": "train", "test": "test", "both": None}

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing", "testmini", "heldout", "holdout"), "test"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval", "evaluation"), "validation"),
}
_NOT_DATA = ("dataset_info.json", "dataset_infos.json")
_SHARD = re.compile(r"-\d+-of-\d+.*|\..*")
_HUB_FOLDER = re.compile(r"data|default|snapshots|[0-9a-f]{40}")  # folders inside a copy of a Hub repository


@dataclass
class DatasetPart:
    """The rows of one file, or of one split of a Hub dataset."""

    label: str  # names the part in messages
    rows: Iterable[Row]
    source_split: str  # what the dataset calls the split, such as "validation"
    files: Sequence[Path]  # where the rows are read from; empty if they are in memory
    split: Split | None = None  # what the rows are used for. If it is None, each problem's key decides.


def find_parts(
    name: str,
    subset: str | Sequence[str] | None = None,
    split: str | None = None,
    test_split: str | None = None,
    revision: str | None = None,
    use: str | None = None,
    is_header: HeaderTest = lambda cells: len(cells) > 1,
) -> list[DatasetPart]:
    """The parts of a Hub dataset, file or folder, each marked for training, evaluation or both."""
    if not name.strip():
        raise ConfigError("`hf:` needs a dataset or a path after it, as in hf:openai/gsm8k or hf:data/mine.jsonl.")
    if use is not None:
        check_names("use", [use], USES)
    subsets = [] if subset is None else list(map(str, subset if isinstance(subset, list | tuple) else [subset]))
    path, preset = Path(name).expanduser(), preset_of(name)
    title = path.name
    if path.exists():
        if revision is not None or (subsets and not path.is_dir()):
            raise ConfigError(f"{name} is local, so it has no `{'subset' if revision is None else 'revision'}`.")
        if path.is_dir():
            subsets = subsets or [one for one in preset.subsets if (path / one).is_dir()]
            found = [part for one in subsets or [""] for part in _in_folder(path, one, is_header)]
            title = _title(path.resolve())
        else:
            found = _in_file(name, path, is_header, by_column=use is None)
            title = _title(path.absolute().parent) if _SHARD.sub("", title).lower() in _SPLIT_WORDS else title
    elif suffix_of(path) in SUFFIXES or name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise ConfigError(f"There is no file or folder {path.absolute()}.")
    else:
        found = [part for one in subsets or preset.subsets or [""] for part in _on_hub(preset.hub_id, one, revision)]
        if use is None and {part.source_split for part in found} == {"train"} and _split_named(title) == "test":
            use = "test"
    return _assign(name, found, split, test_split, use, title)


def _title(folder: Path) -> str:
    """The name of the dataset that a folder holds."""
    return next((step for step in reversed(folder.parts) if not _HUB_FOLDER.fullmatch(step)), "")


def _in_file(label: str, path: Path, is_header: HeaderTest, by_column: bool) -> list[DatasetPart]:
    """A file's parts. Its name gives their split, or else its `split` column or verl's `extra_info.split` does."""
    named = _split_named(path.name)
    first = next(read_file(path, is_header), {}) if by_column and not named else {}
    column = next((name for name in first if name.strip().lower() == "split"), "extra_info.split")

    def split_of(row: Row) -> str:
        return _split_named(str(cell_of(row, column))) or "train"

    def rows(split: str) -> Iterator[Row]:
        return (row for row in read_file(path, is_header) if split_of(row) == split)

    splits = [named or "train"]
    if column in first or split_of(first) != "train":
        splits = sorted(set(map(split_of, read_file(path, is_header))))
    if len(splits) == 1:
        return [DatasetPart(label, read_file(path, is_header), splits[0], [path])]
    return [DatasetPart(f"{label}, split {split}", rows(split), split, [path]) for split in splits]


def _assign(
    name: str, parts: list[DatasetPart], split: str | None, test_split: str | None, use: str | None, title: str
) -> list[DatasetPart]:
    """Keep the parts that the options `split`, `test_split` and `use` ask for, and set what each is used for."""
    found = list(dict.fromkeys(part.source_split for part in parts))
    benchmark = is_benchmark(title, has_test_split="test" in found or "validation" in found)
    for given in (split, test_split):
        if given is not None and str(given) not in found:
            raise ConfigError(f"{name} has no split {given!r}. It has: {', '.join(found)}.")
    own_test = test_split or next((key for key in ("test", "validation") if key in found), None)
    if split is None:
        others = [key for key in found if _split_named(key) in (None, "train") and key != own_test]
        if "train" not in others and len(others) > 1:
            raise ConfigError(f"{name} has the splits {', '.join(found)}. Choose one with `split`.")
        trainable = "train" if "train" in others else next(iter(others), None)
        split = (own_test or trainable) if use == "test" or benchmark else (trainable or own_test)
    split = str(split or found[0])
    if use is None and (benchmark or split == own_test or _split_named(split) in ("test", "validation")):
        use = "train" if test_split not in (None, split) else "test"
    feeds = {split: USES[use or "both"]}
    if own_test not in (None, split) and (use is None or test_split):
        feeds = {split: "test" if use == "test" else "train", str(own_test): "test"}
    return [replace(part, split=fed) for key, fed in feeds.items() for part in parts if part.source_split == key]


@lru_cache(maxsize=64)
def _split_named(name: str) -> str | None:
    """The split in a name such as `test.csv`, `gsm8k_train.jsonl` or `test-00000-of-00001.parquet`."""
    named = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS}
    return next((split for split in ("train", "test", "validation") if split in named), None)


def _in_folder(root: Path, subset: str, is_header: HeaderTest) -> list[DatasetPart]:
    if not (folder := root / subset).is_dir():
        raise unknown(f"subset of {root}", subset, (path.name for path in root.iterdir() if path.is_dir()))
    if (folder / "dataset_dict.json").exists() or (folder / "state.json").exists() and any(folder.glob("*.arrow")):
        import datasets

        saved = datasets.load_from_disk(str(folder))
        return _splits(str(folder), saved if isinstance(saved, dict) else {_split_named(folder.name) or "train": saved})
    files = {
        path: path.relative_to(folder)
        for path in sorted(folder.rglob("*"))
        if suffix_of(path) in SUFFIXES and path.name not in _NOT_DATA and path.is_file()
        if not any(step.startswith((".", "__", "~$")) for step in path.relative_to(folder).parts)
    }
    if not files:
        raise ConfigError(f"{folder} holds no file that ends in {', '.join(SUFFIXES)}.")
    named = {path: split for path, inside in files.items() if (split := _split_named(str(inside)))}
    named = named or dict.fromkeys(files, _SPLIT_WORDS.get(folder.name.lower(), "train"))
    homes = {files[path].parts[0] for path in named if len(files[path].parts) > 1}
    if len(subsets := sorted(home for home in homes if not _split_named(home))) > 1:
        raise ConfigError(f"{folder} has the subsets {', '.join(subsets)}. Choose with `subset`.")
    return [DatasetPart(str(path), read_file(path, is_header), split, [path]) for path, split in named.items()]


def _on_hub(hub_id: str, subset: str, revision: str | None) -> list[DatasetPart]:
    import datasets

    try:
        loaded = datasets.load_dataset(hub_id, subset or None, revision=None if revision is None else str(revision))
    except Exception as error:  # the library and its HTTP client share no base class
        if "Config name is missing" in str(error):
            listed = re.search(r"\[.*\]", str(error))
            raise ConfigError(f"{hub_id} has the subsets {listed and listed[0]}. Choose with `subset`.") from error
        raise ConfigError(f"{hub_id} is not a local path, and loading it from the Hub failed: {error}") from error
    return _splits(f"{hub_id} ({subset})" if subset else hub_id, loaded)


def _splits(label: str, loaded: Any) -> list[DatasetPart]:
    files = {split: [Path(file["filename"]) for file in rows.cache_files] for split, rows in loaded.items()}
    return [DatasetPart(f"{label}, split {key}", _dataset_rows(loaded[key]), str(key), files[key]) for key in loaded]


def _dataset_rows(dataset: Any) -> Iterator[Row]:
    """Yield the rows of a `datasets.Dataset` without decoding images or audio."""
    for batch in dataset.with_format("arrow").iter(1024):
        yield from batch.to_pylist()
