"""Which code is running."""

import hashlib
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def code_version() -> dict[str, str]:
    """The release, a digest of the source as it stands, and the commit when this is a checkout."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))))
    version = {"retail-uda": metadata.version("retail-uda"), "code": digest.hexdigest()[:12]}
    if (_PACKAGE.parent / ".git").exists() and shutil.which("git"):
        found = subprocess.run(["git", "rev-parse", "HEAD"], cwd=_PACKAGE, capture_output=True, text=True)
        version["commit"] = found.stdout.strip()
    return version
