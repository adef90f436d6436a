"""Model files: from a folder or the Hub, and our cache of what is converted from them."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock
from huggingface_hub import HfApi, errors, get_cached_repo_tree
from huggingface_hub.utils import filter_repo_objects  # type: ignore[attr-defined]

from toolkit.errors import ModelError, ToolkitError
from toolkit.io.output import atomic_write

CHECKPOINT = ("*.json", "*.txt", "*.jinja", "*.model", "*.safetensors")  # no pickles
CODE = ("*.py", "*.tiktoken")  # that comes with a checkpoint, and the vocabulary that only it reads
DUPLICATES = ("*.fp32*", "*.fp16*", "*.bf16*", "consolidated*")  # the same weights again, never loaded
log = logging.getLogger(__name__)


def cache_folder() -> Path:
    folder = Path(os.environ.get("TOOLKIT_CACHE") or platformdirs.user_cache_dir("streaming-speech-toolkit"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ModelError(f"cannot use {folder} as a cache ({error.strerror}); set TOOLKIT_CACHE") from error
    return folder


def fetch(name: str | Path, patterns: Sequence[str] = CHECKPOINT) -> Path:
    """The folder of a model, given as a folder or a Hub name. A whole download is never asked for again."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    receipt = cache_folder() / f"download-{_digest([str(name), *patterns])}.json"
    if receipt.exists():
        kept = json.loads(receipt.read_text())
        if all(Path(kept["folder"], file).exists() for file in kept["files"]):
            return Path(kept["folder"])
    try:
        return _download(str(name), patterns, receipt)
    except ToolkitError:
        raise
    except Exception as error:
        return _left_by_others(str(name), patterns, error)


def fetch_checkpoint(name: str | Path, trust_remote_code: bool) -> Path:
    """The folder of a transformers model, with its own code if that may run."""
    return fetch(name, CHECKPOINT + CODE if trust_remote_code else CHECKPOINT)


def _download(name: str, patterns: Sequence[str], receipt: Path) -> Path:
    """The receipt names every wanted file before they arrive, so a part never passes for the whole.

    `snapshot_download` would not do: when it gets no listing, it returns whatever the cache holds.
    """
    log.info("Fetching %s", name)
    api = HfApi()
    api.model_info(name, revision="main")  # fails at once without a Hub, where the listing retries for 23 s
    files = _wanted(api.list_repo_files(name), patterns)
    if not files:
        raise ModelError(f"the model {name} has no file like {', '.join(patterns)}; check the name")
    folder = Path(api.hf_hub_download(name, files[0])).parents[files[0].count("/")]
    with atomic_write(receipt) as temporary:
        temporary.write_text(json.dumps({"folder": str(folder), "files": files}))
    for file in files[1:]:
        api.hf_hub_download(name, file, revision=revision(folder))
    return folder


def _wanted(listed: Iterable[str], patterns: Sequence[str]) -> list[str]:
    unwanted = [*DUPLICATES, *([] if any("/" in pattern for pattern in patterns) else ["*/*"])]
    return list(filter_repo_objects(listed, allow_patterns=list(patterns), ignore_patterns=unwanted))


def _left_by_others(name: str, patterns: Sequence[str], failure: Exception) -> Path:
    """What another program has put in the Hub's cache, if it is known to be whole.

    `hf download` leaves the model's listing there. Without one, only files that are named in full are known.
    """
    doubt = ""
    with suppress(errors.LocalEntryNotFoundError, errors.HFValidationError):
        folder = Path(HfApi().snapshot_download(name, allow_patterns=[], local_files_only=True))
        try:
            files = _wanted((file.path for file in get_cached_repo_tree(name)), patterns)
        except errors.CachedRepoTreeNotFoundError:
            files = [] if any("*" in pattern for pattern in patterns) else list(patterns)
            doubt = "" if files else f". If you know that the copy in {folder} is whole, name that folder"
        if missing := [file for file in files if not (folder / file).exists()]:
            doubt = f". The copy that is here lacks {missing[0]}"
        elif files:
            return folder
    raise ModelError(_why_not(name, failure) + doubt) from failure


def _why_not(name: str, error: Exception) -> str:
    if isinstance(error, errors.GatedRepoError):
        return f"the model {name} is gated: accept its terms, then run `hf auth login`"
    answer = error.__cause__ if isinstance(error.__cause__, errors.HfHubHTTPError) else error
    status = answer.response.status_code if isinstance(answer, errors.HfHubHTTPError) else None
    if isinstance(error, errors.HFValidationError) or status in (400, 401, 403, 404):
        return f"{name} is neither a folder nor a model that the Hub serves; check the name"
    if status:
        return f"cannot download {name}: the Hub is down or busy (HTTP {status}); try again later"
    return f"cannot download {name}: {first_line(error)} (the first run needs a network, or a local folder)"


def revision(folder: Path) -> str:
    """The Hub commit of a downloaded folder, or a fingerprint of a local one."""
    if folder.parent.name == "snapshots":
        return folder.name
    files = sorted(file for file in folder.iterdir() if file.is_file())
    return "local-" + _digest(
        [f"{file.resolve()} {file.stat().st_size} {file.stat().st_mtime_ns}" for file in files]
    )


def converted(label: str, key: Sequence[str], build: Callable[[Path], None]) -> Path:
    """A cached folder that `build` fills once for each `key`. It appears whole or not at all."""
    folder = cache_folder() / f"{label}-{_digest(key)}"
    if not folder.exists():
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                log.info("Converting %s; this happens once", key[0])
                partial = Path(f"{folder}.partial")
                shutil.rmtree(partial, ignore_errors=True)  # left by a run that was killed
                partial.mkdir()
                try:
                    build(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return folder


def read_json(path: Path) -> dict[str, Any]:
    with loading(path.parent):
        document: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    return document


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    """Report whatever goes wrong while a model loads as one line that names it."""
    try:
        yield
    except ToolkitError:
        raise
    except Exception as error:
        if isinstance(stop := error.__cause__ or error.__context__, KeyboardInterrupt):
            raise stop from None  # an extension module reports Ctrl-C during its import as an ImportError
        if isinstance(error, MemoryError) or "out of memory" in str(error) or "allocate memory" in str(error):
            raise ModelError(
                f"not enough memory for {name}; choose a smaller model, dtype or device"
            ) from error
        raise ModelError(f"cannot load {name}: {first_line(error)}") from error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
