"""On PYTHONPATH, makes a task's process crash or hang in native code when it opens a slide that is named for it.

With SLIDES_OPENED, it also lists the slides in that file, and hangs at the one whose number is HANG_AT_SLIDE.
"""

import os
import sys
from pathlib import Path


def _on_event(event, arguments):
    if event == "open" and (name := str(arguments[0])).endswith((".crashes.svs", ".hangs.svs")):
        from fusion_platform.execution.process import is_apart
        from fusion_platform_tests.support.tasks import hang, segfault

        if is_apart():
            segfault() if name.endswith(".crashes.svs") else hang()
    elif event == "open" and name.endswith(".svs") and (listing := os.environ.get("SLIDES_OPENED")):
        from fusion_platform_tests.support.tasks import hang

        with Path(listing).open("a") as file:
            file.write(f"{Path(name).name}\n")
        if str(len(set(Path(listing).read_text().split()))) == os.environ.get("HANG_AT_SLIDE"):
            hang()


sys.addaudithook(_on_event)
