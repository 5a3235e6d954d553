"""Finished days in an S3-compatible store.

Each file that moves leaves a pointer under `archived/`. The pointer is written first and counts only once its
file has gone from the table, so at any moment, and after any crash, a row is read from exactly one place.
A move that was cut short is finished later, and never undone, so the keys need no right to list or delete.
"""

import os
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from ..common.errors import InputError
from ..common.files import atomic_write, sync_folder
from ..schemas.config.storage import Bucket

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

ARCHIVED, POINTER = "archived", ".json"
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


class Pointer(msgspec.Struct, frozen=True):
    format: Literal[1]
    bucket: Bucket


def keys() -> tuple[str, str, str | None]:
    """The key, secret and session token. Clients get them from us, and so ask no cloud's metadata address."""
    if not all(map(os.getenv, _KEYS)):
        raise InputError(f"the archive needs its keys: set {' and '.join(_KEYS)}")
    return os.environ[_KEYS[0]], os.environ[_KEYS[1]], os.getenv("AWS_SESSION_TOKEN") or None


def pointer_of(file: Path) -> Path:
    results = file.parents[2]
    return results / ARCHIVED / f"{file.relative_to(results)}{POINTER}"


def follow(pointer: Path) -> tuple[Bucket, str]:
    """The store that holds a pointer's file, and the file's URL."""
    try:
        bucket = msgspec.json.decode(pointer.read_bytes(), type=Pointer).bucket
    except ValueError as error:
        raise InputError(f"{pointer} is damaged or from a newer Crankwatch: {error}") from None
    return bucket, "/".join([bucket.url.rstrip("/"), *pointer.with_suffix("").parts[-3:]])


def _store(bucket: Bucket) -> "FileSystem":
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # or the SDK asks there for a region all the same
    from pyarrow.fs import AwsStandardS3RetryStrategy, S3FileSystem  # pyright: ignore[reportPrivateImportUsage]

    key, secret, token = keys()
    return S3FileSystem(
        access_key=key,
        secret_key=secret,
        session_token=token,
        region=bucket.region,
        endpoint_override=bucket.endpoint.rstrip("/"),
        allow_delayed_open=True,  # a small file then goes in one request
        connect_timeout=5,
        request_timeout=30,
        retry_strategy=AwsStandardS3RetryStrategy(2),
    )


def trouble_with(bucket: Bucket) -> str | None:
    """Why the store can't be used, if it can't."""
    try:
        found = _store(bucket).get_file_info(bucket.url.split("/")[2])
    except OSError as error:
        return str(error)
    return None if found.type.name == "Directory" else "there is no such bucket"


def upload(files: Sequence[Path], bucket: Bucket, stopping: threading.Event) -> bool:
    """Copy files to the store, and tell whether all arrived whole. The caller then removes them."""
    store = _store(bucket)
    for file in files:
        if stopping.is_set():
            return False
        pointer = pointer_of(file)
        pointer.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(pointer, pointer.with_suffix(".tmp")) as out:
            out.write(msgspec.json.encode(Pointer(1, bucket)))
        for folder in pointer.parents[:4]:
            sync_folder(folder)
        path = follow(pointer)[1].removeprefix("s3://")
        with file.open("rb") as source, store.open_output_stream(path) as target:
            shutil.copyfileobj(source, target)
        if store.get_file_info(path).size != file.stat().st_size:
            raise OSError(f"{file.name} did not reach the archive whole")
    return True


def polars_options(bucket: Bucket) -> dict[str, Any]:
    """The `storage_options` with which polars reads from the store."""
    key, secret, token = keys()
    return {
        "aws_access_key_id": key,
        "aws_secret_access_key": secret,
        **({"aws_session_token": token} if token else {}),
        "aws_region": bucket.region,
        "aws_endpoint_url": bucket.endpoint.rstrip("/"),
        "aws_allow_http": str(bucket.endpoint.startswith("http:")).lower(),
        "max_retries": 2,
    }
