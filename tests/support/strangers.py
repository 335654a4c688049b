"""Clients of our own servers, under this user's account or another's."""

import os
import subprocess

from tests.conftest import missing, program

NOBODY = 65534


def curl(url, *options, stranger=False):
    """The status and the body of the answer."""
    if stranger and os.geteuid() != 0:
        missing("root, to run a client as another user")
    account = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if stranger else {}
    command = [program("curl"), "-qsS", "--noproxy", "*", "-w", "%{http_code}", *options, url]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120, **account)
    return int(done.stdout[-3:]), done.stdout[:-3]
