"""A store on S3, or on any server that speaks it and honours conditional writes."""

import base64
import hashlib
import math
import re
import secrets
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import boto3
import tenacity
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from pipeline.core.errors import LockedError, OptraceError, StoreError, TakenOverError
from pipeline.core.staging import content_of
from pipeline.core.text import without_secrets
from pipeline.core.work import CONNECTIONS, in_parallel
from pipeline.store.layout import CATALOG
from pipeline.store.storage import Files, Storage, lock_path

LEASE_SECONDS = 10
_FREE = b"free"
_KEYS_PER_DELETE = 1000
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_CUT_BODY = ("ResponseStreamingError", "IncompleteReadError", "FlexibleChecksumError", "ReadTimeoutError")


def _may_pass(error: BaseException) -> bool:
    """The two faults that botocore does not retry: a 409, and a body that is cut while it is read."""
    if isinstance(error, ClientError):
        return bool(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") == 409)
    return type(error).__name__ in _CUT_BODY


_retrying = tenacity.retry(
    retry=tenacity.retry_if_exception(_may_pass),
    stop=tenacity.stop_after_attempt(5),
    wait=tenacity.wait_random_exponential(multiplier=0.1),
    reraise=True,
)


class Bucket(Storage):
    is_local = False
    _errors = (BotoCoreError, ClientError, ValueError)

    def __init__(self, url: str) -> None:
        self.root = url.rstrip("/")
        self._bucket, _, prefix = self.root.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]+", self._bucket):
            raise OptraceError(f"'{without_secrets(url)}' names no bucket. Write s3://bucket/prefix.")
        self._prefix = f"{prefix}/" if prefix else ""
        config = Config(
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard"},
            max_pool_connections=2 * CONNECTIONS,
            request_checksum_calculation="when_required",
        )
        with self._explained("open"):
            self._client = boto3.session.Session().client("s3", config=config)

    def read(self, path: str) -> bytes | None:
        return self.get(path)[0]

    def sizes(self, prefix: str) -> dict[str, int]:
        with self._explained("read"):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix + prefix
            )
            listed = (one for page in pages for one in page.get("Contents", ()))
            return {one["Key"].removeprefix(self._prefix): one["Size"] for one in listed}

    def put(self, files: Files) -> None:
        with self._explained("write to"):
            in_parallel(lambda path: self._put_object(path, content_of(files[path])), [*files], CONNECTIONS)

    def delete(self, paths: Iterable[str]) -> None:
        keys = [{"Key": self._prefix + path} for path in paths]
        with self._explained("write to"):
            for start in range(0, len(keys), _KEYS_PER_DELETE):
                request = {"Objects": keys[start : start + _KEYS_PER_DELETE], "Quiet": True}
                for failed in self._client.delete_objects(Bucket=self._bucket, Delete=request).get("Errors", ()):
                    raise StoreError(f"Cannot delete {failed['Key']} from {self.root}: {failed['Message']}.")

    @contextmanager
    def lock(self, purpose: str = "", name: str = "", wait: bool = True) -> Iterator[None]:
        """A lease: an object that its holder rewrites every few seconds, and that anyone may take once it is stale.

        It only keeps writers from wasting each other's work. The catalog's conditional write keeps them safe.
        """
        path, released = lock_path(name), threading.Event()

        def renew(etag: str | None) -> None:
            while etag and not released.wait(LEASE_SECONDS / 4):
                with suppress(StoreError):
                    etag = self.swap(path, etag, _claim(purpose))
            if etag:
                with suppress(StoreError):
                    self.swap(path, etag, _FREE)

        renewer = threading.Thread(target=renew, args=[self._take(path, purpose, wait)], daemon=True)
        renewer.start()
        try:
            yield
        finally:
            released.set()
            renewer.join()

    def replace_catalog(self, expected: bytes | None, content: bytes) -> None:
        current, response = self.get(CATALOG)
        message = f"Another writer took over the store {self.root}, since this one stalled. Try again."
        if current != expected:
            raise TakenOverError(message)
        # This failure is less certain: the write may have landed, and been followed by another.
        if not self.swap(CATALOG, response.get("ETag"), content):
            raise StoreError(message)

    def swap(self, path: str, etag: str | None, content: bytes) -> str | None:
        """Write if the object still has this ETag, or is still absent. Returns its new ETag, or None."""
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        with self._explained("write to"):
            try:
                return self._put_object(path, content, **condition)
            except ClientError as error:
                if error.response["Error"].get("Code") not in _LOST_RACE:
                    raise
        # A request that was sent again because its answer was lost has lost the race to itself.
        current, response = self.get(path)
        return str(response["ETag"]) if current == content else None

    def get(self, path: str) -> tuple[bytes | None, dict[str, Any]]:
        """The object's content, and the rest of the server's answer."""
        with self._explained("read"), suppress(self._client.exceptions.NoSuchKey):
            return self._get_object(path)
        return None, {}

    @_retrying
    def _put_object(self, path: str, content: bytes, **condition: str) -> str:
        # A bucket with Object Lock requires a checksum, and this is the kind that every S3 server knows.
        checksum = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
        return str(self._client.put_object(**self._at(path), Body=content, ContentMD5=checksum, **condition)["ETag"])

    @_retrying
    def _get_object(self, path: str) -> tuple[bytes, dict[str, Any]]:
        response = self._client.get_object(**self._at(path))
        return response["Body"].read(), response

    def _at(self, path: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + path}

    def _take(self, path: str, purpose: str, wait: bool) -> str:
        say_at = time.monotonic() + self.patience_seconds
        while True:
            holder, response = self.get(path)
            is_open = holder in (None, _FREE) or _age_seconds(response) > LEASE_SECONDS
            if is_open and (etag := self.swap(path, response.get("ETag"), _claim(purpose))):
                return etag
            if not wait:
                raise LockedError
            if time.monotonic() > say_at:
                self.say_waiting((holder or b"").partition(b" ")[2])
                say_at = math.inf
            time.sleep(0.1 + secrets.randbelow(200) / 1000)


def _claim(purpose: str) -> bytes:
    """The random part gives each write an ETag of its own."""
    return f"{secrets.token_hex()} {purpose}".encode()


def _age_seconds(response: dict[str, Any]) -> float:
    """Both times are the server's, so the writers' clocks need not agree."""
    server_time = parsedate_to_datetime(response["ResponseMetadata"]["HTTPHeaders"]["date"])
    return float((server_time - response["LastModified"]).total_seconds())
