"""What pip puts on PATH as `burnish`. It tells the native program about this environment, and then becomes it.

It lies outside the package, because importing that, with NumPy, takes longer than most commands do.
"""

import os
import signal
import sys


def main() -> None:
    wheels = [folder for path in sys.path for folder in _nvidia_folders(os.path.join(path, "nvidia"))]
    os.environ["BURNISH_LIBRARY_PATH"] = ":".join([*wheels, os.environ.get("BURNISH_LIBRARY_PATH", "")])
    os.environ.setdefault("BURNISH_PYTHON", sys.executable)
    # Python ignores this, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "burnish/bin/burnish"), ["burnish", *sys.argv[1:]])


def _nvidia_folders(root: str) -> list[str]:
    return [os.path.join(root, name, "lib") for name in sorted(os.listdir(root))] if os.path.isdir(root) else []
