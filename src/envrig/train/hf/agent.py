"""An agent that samples among the choices by a frozen model's log-probabilities, plus an adapter's scores."""

import hashlib
from pathlib import Path
from typing import Self

import numpy as np

from envrig.core.errors import InputError
from envrig.core.session import Session
from envrig.train.hf.features import Encoder, Transcript, View, encoder_for, sizes
from envrig.train.hf.model import Array, load_model
from envrig.train.hf.storage import Adapter, read_adapter, write_adapter

WIDTH = 32
"""A new adapter sees the model's states projected to this many dimensions."""
_TEMPERATURE = 4.0
"""Divides the model's log-probabilities. At 1, a small model repeats its favourite choice, and finds too few wins."""


class HfAgent:
    """A choice's score is `choice @ weights @ context`. With weights of zero, the model alone decides."""

    def __init__(self, encoder: Encoder, weights: Array) -> None:
        self.encoder, self.weights = encoder, weights

    @classmethod
    def load(cls, name: str) -> Self:
        """The agent for what follows `hf:`: a model's name or folder, or an adapter's file, which ends in `.json`."""
        if not name.strip():
            raise InputError("`hf:` names no model. Write hf:NAME, hf:FOLDER, or hf:FILE.json for a trained adapter.")
        if not name.lower().endswith(".json"):
            return cls(encoder_for(load_model(name), WIDTH), np.zeros(sizes(WIDTH), np.float32))
        adapter = read_adapter(Path(name))
        model = load_model(adapter.model)
        if model.fingerprint != adapter.fingerprint:
            raise InputError(
                f"{name}: was trained on other weights than {adapter.model} has now. Point its `model` at a folder "
                "with those weights, or train again."
            )
        return cls(encoder_for(model, adapter.width), adapter.weights)

    def save(self, path: Path) -> None:
        model = self.encoder.model
        write_adapter(path, Adapter(model.name, model.fingerprint, self.encoder.width, self.weights))

    @property
    def name(self) -> str:
        """How a run knows the agent. It changes with the model's weights and with the adapter's."""
        model = self.encoder.model
        digest = hashlib.sha256(model.fingerprint.encode() + self.weights.tobytes()).hexdigest()[:12]
        return f"hf:{Path(model.name).name} #{digest}"

    async def __call__(self, session: Session) -> None:
        history = None if session.steps_taken else session.history
        transcript = Transcript(self.encoder, session.instructions, session.goal, session.observation, history)
        if session.observation.choices is None:
            session.warn("An hf: agent picks among an observation's `choices`. It was offered none, so it stopped.")
        while transcript.choices and not session.done:
            (choice,) = session.random.choices(transcript.choices, self.probabilities(transcript.view()).tolist())
            transcript.did(choice)
            transcript.see(await session.step(choice))

    def probabilities(self, view: View) -> Array:
        logits = view.log_probs / _TEMPERATURE + view.choices @ (self.weights @ view.context)
        odds: Array = np.exp(logits - logits.max())
        odds /= odds.sum()
        return odds
