"""Finds a model's files, on the Hugging Face Hub or in a folder, before any engine starts."""

import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import huggingface_hub as hub

from bench.core.errors import EngineError, InputError
from bench.core.model_shape import GIB
from bench.core.paths import free_bytes
from bench.formats import chat_template
from bench.formats.config_values import Config
from bench.formats.model_config import SIDE_FILE, read_config, with_side_file
from bench.formats.tensors import Tensor, Tensors, read_headers
from bench.formats.text import read_file

HUB_TIMEOUT_S = 10
_REPO_ID = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", re.ASCII)
_WEIGHTS_BY_PREFERENCE = (
    r"consolidated[^/]*\.safetensors",
    r"model[^/]*\.safetensors",
    r"[^/]*\.safetensors",
    r"[^/]*model[^/]*\.bin",
)


@dataclass(frozen=True)
class Checkpoint:
    """A model's files at one revision, with their config and sizes."""

    name: str
    """A repository id or an absolute path, so it can never be mistaken for a flag."""
    revision: str
    config: Config
    weight_bytes: int | None
    download_bytes: int = 0
    offline: bool = False
    """Whether the copy in the local cache is used because the hub could not serve it."""
    template_files: tuple[str, ...] = ()
    """The files on the hub that hold its tokenizer and chat template."""

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_absolute()

    @property
    def dtype(self) -> str | None:
        return self.config.get("torch_dtype") or self.config.get("dtype")

    @property
    def context_tokens(self) -> int | None:
        """Returns the context length that the config states, or None if it is scaled or absent."""
        config = self.config.get("text_config") or self.config
        limit = config.get("max_position_embeddings") or config.get("n_positions")
        factor = (config.get("rope_scaling") or {}).get("factor")
        # With rope scaling the limit is vLLM's to work out.
        return limit if isinstance(limit, int) and not factor else None


def checked_name(name: str) -> str:
    """Returns a folder's absolute path or a valid repository id, and rejects anything else."""
    name = name.strip()
    try:
        folder = Path(name).expanduser()
        if name and folder.is_dir():
            return str(folder.resolve())
    except (OSError, RuntimeError, ValueError):
        pass
    if not _REPO_ID.fullmatch(name) or ".." in name or "--" in name:
        raise InputError(
            f"{name[:100]!r} is not a catalogue model, a Hugging Face id such as "
            "Qwen/Qwen3-8B, or a folder on this machine."
        )
    return name


def find(name: str) -> Checkpoint:
    """Looks up a checkpoint in a folder or on the hub, without downloading its weights.

    If the hub cannot serve it, a complete copy in the local cache is used instead.
    """
    return _find(name, _on_hub)


def find_config(name: str) -> Config:
    """Returns a model's config, with fewer requests to the hub than `find` makes."""
    return _find(name, _config_on_hub).config


def find_config_and_tensors(name: str) -> tuple[Config, Tensors]:
    """Returns a model's config and its tensors' headers, from the disk or else from the hub.

    The tensors are empty if their headers cannot be read.
    """
    checkpoint = _find(name, _config_on_hub)
    tensors = tensors_on_disk(checkpoint)
    if tensors or checkpoint.is_folder or checkpoint.offline:
        return checkpoint.config, tensors
    try:
        files = hub.get_safetensors_metadata(
            checkpoint.name, revision=checkpoint.revision, timeout=HUB_TIMEOUT_S
        ).files_metadata.values()
    except Exception:  # it has no safetensors files, or the hub does not serve byte ranges
        return checkpoint.config, {}
    entries = (entry for file in files for entry in file.tensors.items())
    return checkpoint.config, {
        name: Tensor(info.dtype, info.data_offsets) for name, info in entries
    }


def tensors_on_disk(checkpoint: Checkpoint) -> Tensors:
    """Returns a checkpoint's tensors, or none unless all its weights are on this machine."""
    return tensors_in(_folder_of(checkpoint))


def template_tokens(checkpoint: Checkpoint) -> int | None:
    """Measures what its chat template adds to a request, downloading the tokenizer if need be."""
    for file in checkpoint.template_files:
        try:
            hub.hf_hub_download(checkpoint.name, file, revision=checkpoint.revision)
        except Exception as error:  # the hub's HTTP library has network errors of its own
            raise EngineError(
                f"Cannot download {file} of {checkpoint.name} ({type(error).__name__}). Check the "
                "network, or give a local folder."
            ) from error
    return chat_template.template_tokens(_folder_of(checkpoint))


def _folder_of(checkpoint: Checkpoint) -> Path:
    if checkpoint.is_folder:
        return Path(checkpoint.name)
    return _cache_folder(checkpoint.name) / "snapshots" / checkpoint.revision


def tensors_in(folder: Path) -> Tensors:
    """Returns the tensors of the weight files in a folder, or none if any file is missing."""
    if not (folder.is_dir() and _has_all_weights(folder)):
        return {}
    names = _weight_files([file.name for file in folder.iterdir()])
    return read_headers(folder / name for name in names)


def _find(name: str, ask_hub: Callable[[str], Checkpoint]) -> Checkpoint:
    name = checked_name(name)
    if Path(name).is_absolute():
        return _in_folder(name, Path(name))
    from huggingface_hub import errors as hub_errors  # slow, and an endpoint needs none of it

    try:
        return ask_hub(name)
    except hub_errors.GatedRepoError as error:
        problem = (
            f"{name} is gated. Accept its licence at https://huggingface.co/{name}, then set "
            "HF_TOKEN to a token of that account."
        )
        cause: Exception = error
    except hub_errors.RepositoryNotFoundError as error:
        problem = (
            f"Hugging Face has no model {name}, or it is private. Check the spelling, or set "
            "HF_TOKEN to a token that can read it."
        )
        cause = error
    except hub_errors.RemoteEntryNotFoundError as error:
        problem = f"{name} has no config.json, so vLLM cannot load it. Pick a safetensors model."
        cause = error
    except hub_errors.HfHubHTTPError as error:
        problem = (
            f"Hugging Face refused {name} (HTTP {error.response.status_code}). Check the "
            "spelling, and that HF_TOKEN is set to a token that can read it."
        )
        cause = error
    except Exception as error:  # the hub's HTTP library has network errors of its own
        problem = (
            f"Cannot reach Hugging Face to fetch {name} ({type(error).__name__}). Check the "
            "network, or give a local folder."
        )
        cause = error
    if snapshot := _downloaded(name):
        return replace(_in_folder(name, snapshot, revision=snapshot.name), offline=True)
    raise EngineError(problem) from cause


def latest_revision(name: str) -> str | None:
    """Returns the revision that a new run would use, or None if that cannot be learnt quickly."""
    try:
        name = checked_name(name)
        if Path(name).is_absolute():
            return _in_folder(name, Path(name)).revision
        return _served_revision(name, 2)
    except Exception:
        return None


def _served_revision(name: str, timeout_s: float = HUB_TIMEOUT_S) -> str | None:
    """Returns the commit that the hub serves config.json from.

    It asks for a file, since a mirror's listing can name a newer commit than the mirror holds.
    """
    url = hub.hf_hub_url(name, "config.json")
    return hub.get_hf_file_metadata(url, timeout=timeout_s).commit_hash


def _on_hub(name: str) -> Checkpoint:
    revision = _served_revision(name)
    info = hub.model_info(name, revision=revision, files_metadata=True, timeout=HUB_TIMEOUT_S)
    files = {file.rfilename: file.size for file in info.siblings or ()}
    sizes: dict[str, int] = {}
    for file in _weight_files(list(files)):
        # Asking for a weight file proves access; a gated repository's listing is public.
        if not sizes or files[file] is None:
            url = hub.hf_hub_url(name, file, revision=info.sha)
            files[file] = hub.get_hf_file_metadata(url, timeout=HUB_TIMEOUT_S).size
        sizes[file] = files[file] or 0
    config = Path(hub.hf_hub_download(name, "config.json", revision=info.sha))
    if SIDE_FILE in files:
        hub.hf_hub_download(name, SIDE_FILE, revision=info.sha)
    missing = sum(size for file, size in sizes.items() if not (config.parent / file).exists())
    return Checkpoint(
        name,
        info.sha or "main",
        _config(config),
        sum(sizes.values()),
        missing,
        template_files=tuple(file for file in chat_template.FILES if file in files),
    )


def _config_on_hub(name: str) -> Checkpoint:
    _served_revision(name)  # a download alone reports a refusal as if the network were down
    config = Path(hub.hf_hub_download(name, "config.json", etag_timeout=HUB_TIMEOUT_S))
    if "quantization_config" not in _config(config):
        from huggingface_hub.errors import EntryNotFoundError

        with suppress(EntryNotFoundError):
            revision = config.parent.name
            hub.hf_hub_download(name, SIDE_FILE, revision=revision, etag_timeout=HUB_TIMEOUT_S)
    return Checkpoint(name, config.parent.name, _config(config), None)


def _weight_files(names: list[str]) -> list[str]:
    """Returns the files that vLLM would load. Some repositories hold the same weights twice."""
    for pattern in _WEIGHTS_BY_PREFERENCE:
        if matches := [name for name in names if re.fullmatch(pattern, name)]:
            return matches
    return []


def cache_root() -> Path:
    """Returns the folder in which Hugging Face keeps its downloads."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE)


def _cache_folder(name: str) -> Path:
    return cache_root() / f"models--{name.replace('/', '--')}"


def cached_bytes(name: str) -> int:
    """Returns how many bytes of a repository are on disk, including part-downloaded files."""
    try:
        return sum(file.stat().st_size for file in (_cache_folder(name) / "blobs").iterdir())
    except OSError:
        return 0


def _downloaded(name: str) -> Path | None:
    """Returns the newest complete snapshot of a repository in the cache, if there is one."""
    snapshots = [path.parent for path in _cache_folder(name).glob("snapshots/*/config.json")]
    return max(
        filter(_has_all_weights, snapshots), key=lambda path: path.stat().st_mtime, default=None
    )


def _has_all_weights(snapshot: Path) -> bool:
    """Returns whether a folder has all its weight files. A shard's name says how many there are."""
    weights = _weight_files([file.name for file in snapshot.iterdir()])
    shards = [match for name in weights if (match := re.search(r"-of-(\d+)\.", name))]
    return len(shards) >= int(shards[0][1]) if shards else bool(weights)


def _in_folder(name: str, folder: Path, revision: str | None = None) -> Checkpoint:
    config = _config(folder / "config.json")
    weights = sorted(_weight_files([file.name for file in folder.iterdir()]))
    stats = [(folder / file).stat() for file in weights]
    # A folder has no commit, so its revision is a fingerprint that changes when its files do.
    state = repr([config, weights, [(stat.st_size, stat.st_mtime_ns) for stat in stats]])
    revision = revision or f"files-{hashlib.sha256(state.encode()).hexdigest()[:12]}"
    return Checkpoint(name, revision, config, sum(stat.st_size for stat in stats) or None)


def _config(path: Path) -> Config:
    try:
        config = read_config(path.name, read_file(path))
    except InputError as error:
        raise InputError(
            f"{path.parent} has no readable config.json, so it is not a model folder."
        ) from error
    return with_side_file(config, path.parent)


def check_disk(checkpoints: Sequence[Checkpoint]) -> None:
    """Raises an `EngineError` unless the disk can hold these downloads with 1 GiB to spare."""
    needed = sum({c.name: c.download_bytes for c in checkpoints}.values())
    if not needed:
        return
    cache = cache_root()
    free = free_bytes(cache)
    if free < needed + GIB:
        raise EngineError(
            f"The download needs {needed / GIB + 1:.1f} GiB of disk space and {cache} has "
            f"{free / GIB:.1f} GiB. Free some, or point HF_HOME at a larger disk."
        )
