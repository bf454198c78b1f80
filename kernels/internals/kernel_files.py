"""A file of Taichi's disk cache: a header, facts in JSON, code, and the SHA-256 of those two."""

import hashlib
import json
import struct
from pathlib import Path
from typing import Any, NamedTuple

# A signature with the backend, and the bytes of the facts and of the code.
_HEADER = struct.Struct("<8sQQ")
_DIGEST_BYTES = 64


class KernelFile(NamedTuple):
    signature: bytes
    facts: dict[str, Any]
    code: bytes

    @classmethod
    def read(cls, file: Path) -> "KernelFile":
        content = file.read_bytes()
        signature, fact_bytes, code_bytes = _HEADER.unpack_from(content)
        facts, code = struct.unpack_from(f"{fact_bytes}s{code_bytes}s", content, _HEADER.size)
        return cls(signature, json.loads(facts), code)

    def content(self) -> bytes:
        facts = json.dumps(self.facts).encode()
        header = _HEADER.pack(self.signature, len(facts), len(self.code))
        return header + facts + self.code + _digest(facts + self.code)

    @property
    def task_names(self) -> list[str]:
        """The functions that a launch calls, on the backends that use LLVM."""
        return [task["name"] for task in self.facts["compiled_data"]["tasks"]]


def is_whole(content: bytes) -> bool:
    return content[-_DIGEST_BYTES:] == _digest(content[_HEADER.size : -_DIGEST_BYTES])


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
