"""Workshops that live elsewhere, and that go wrong on the task `port`."""

import os
import sys
import threading

from own.workshop import Workshop


class Troubled(Workshop):
    runs_in = "thread"

    def __init__(self, trouble=None):
        if trouble == "unmade":
            raise OSError("no database")
        self.trouble = trouble

    def step(self, action):
        print("noise")
        if self.wanted.startswith("port") and action.tool == "submit":
            match self.trouble:
                case "hangs":
                    threading.Event().wait()
                case "raises":
                    raise KeyError("no such row")
                case "exits":
                    sys.exit(4)
                case "dies":
                    os._exit(9)
        self.report_tokens("user-model", 5, 1)
        return super().step(action)


class Apart(Troubled):
    runs_in = "process"
