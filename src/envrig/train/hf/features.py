"""Turns an episode so far into the adapter's inputs: a vector for each choice, and one for the context.

The model reads the goal, each action and each sentence on its own, so that its states can be cached by text.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from envrig.agents.episode_memory import EpisodeMemory
from envrig.core.episode import History
from envrig.core.types import Choice, Observation
from envrig.train.hf.model import Array, FrozenModel, unit

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\s*\n\s*")
_MAX_SENTENCES = 64
_CACHED = 50_000
_UNRELATED = 0.85
"""Two words match fully if their embeddings' cosine is 1, and not at all if it is this or less."""
_DECAYS = np.array([[0.0], [0.7], [0.97]], np.float32)
"""How much of an action is remembered a turn later, in each of three memories."""
_MEMORY_SCALES = np.array([[1.0], [0.5], [0.3]], np.float32)
"""Longer memories hold more actions, and are scaled down to match."""
_NEVER = -1000
_CALIBRATION = (
    "The committee will publish its report on Tuesday, after a long delay.",
    "Turn left at the second light, and stop in front of the station.",
    "search for a red wool jacket under 50 dollars",
    "You are in a narrow corridor. A lamp flickers to the north.",
    "What is the boiling point of water at high altitude?",
    'send_email(to="sam@example.com", subject="Invoice 42")',
    "pick up the ball and give it to her",
    "Error: no such file or directory.",
)
"""Assorted text, from which the mean and spread of each dimension of a model's states are estimated."""


class Text(NamedTuple):
    """A text's words as the adapter sees them."""

    embeddings: Array
    before: Array
    """For each word, the state from which the model predicts it."""
    first: Array
    """The state at the first word."""
    mean: Array


class View(NamedTuple):
    """The inputs for one decision."""

    log_probs: Array
    choices: Array
    context: Array


def sizes(width: int) -> tuple[int, int]:
    """The lengths of a choice's vector and of the context's."""
    return 8 * width + 1, 17 * width + 1


class Encoder:
    """Standardises a model's states, projects them to `width` dimensions, and relates texts to a goal."""

    def __init__(self, model: FrozenModel, width: int) -> None:
        self.model, self.width = model, width
        sample = np.concatenate([model.read(text).states for text in _CALIBRATION])
        self._mean = sample.mean(0)
        # RandomState's stream is the same in every release of numpy, which saved adapters rely on.
        directions = np.random.RandomState(0).standard_normal((sample.shape[1], width))
        self._projection = (directions / (sample.std(0)[:, None] + 1e-6)).astype(np.float32)
        self.text = lru_cache(_CACHED)(self._text)
        self.action = lru_cache(_CACHED)(self._action)
        self.sentence = lru_cache(_CACHED)(self._sentence)
        self.mention = lru_cache(4 * _CACHED)(self._mention)
        self.log_probs = lru_cache(_CACHED)(model.log_probs)

    def _text(self, text: str) -> Text:
        read = self.model.read(text)
        states, before = (unit((rows - self._mean) @ self._projection) for rows in (read.states, read.before))
        embeddings = np.array([self.model.embedding(word) for word in read.words])
        return Text(embeddings, before, states[0], unit(states.sum(0)))

    def _action(self, goal: str, action: str) -> Array:
        """Four vectors, end to end: the whole action; its first word; where its words that the goal also has stand in
        the action; and where they stand in the goal."""
        own, wanted = self.text(action), self.text(goal)
        matches = _matches(own, wanted)
        return np.concatenate([own.mean, own.first, matches.max(1) @ own.before, matches.max(0) @ wanted.before])

    def _sentence(self, goal: str, sentence: str) -> Array:
        """Two rows: the whole sentence, and where in the goal its words stand."""
        own, wanted = self.text(sentence), self.text(goal)
        return np.stack([own.mean, _matches(own, wanted).max(0) @ wanted.before])

    def _mention(self, sentences: Sequence[str], action: str) -> Array:
        """Where in the action those words stand that the sentences also have."""
        own = self.text(action)
        found: Array = np.hstack([_matches(own, self.text(sentence)) for sentence in sentences]).max(1) @ own.before
        return found


@lru_cache(maxsize=1)
def encoder_for(model: FrozenModel, width: int) -> Encoder:
    """One encoder for all arms and seeds, which so share its caches."""
    return Encoder(model, width)


def _matches(one: Text, other: Text) -> Array:
    """How well each word of one text matches each word of the other, from 0 to 1."""
    matches = np.maximum(one.embeddings @ other.embeddings.T - _UNRELATED, 0) / (1 - _UNRELATED)
    return matches.astype(np.float32, copy=False)


class Transcript(EpisodeMemory):
    """What the agent has seen and done in an episode. Playing and updating share it, so both get the same inputs."""

    def __init__(
        self, encoder: Encoder, instructions: str, goal: str, first: Observation, history: History | None
    ) -> None:
        self._encoder, self._instructions = encoder, instructions
        super().__init__(goal, first, history)

    def _begin(self, goal: str) -> None:
        super()._begin(goal)
        self._prompt = f"{self._instructions}\nGoal: {goal}\nNext action:".lstrip()
        self._memory = np.zeros((len(_DECAYS), 4 * self._encoder.width), np.float32)
        self._turns = 0
        self._last_taken: dict[str, int] = {}

    def did(self, choice: Choice) -> None:
        self._memory = _DECAYS * self._memory + self._encoder.action(self._goal_text, str(choice))
        self._turns += 1
        self._last_taken[str(choice)] = self._turns

    def view(self) -> View:
        encoder, goal, width = self._encoder, self._goal_text, self._encoder.width
        labels = tuple(map(str, self.choices))
        sentences = tuple(_SENTENCE_END.split(self._text.strip())[-_MAX_SENTENCES:])
        actions = np.array([encoder.action(goal, label) for label in labels])
        first_words, in_goal = actions[:, width : 2 * width], actions[:, 2 * width :]

        ages = np.array([self._turns - self._last_taken.get(label, _NEVER) for label in labels], np.float32)
        repeats = ((_DECAYS**ages).T[:, :, None] * first_words[:, None]).reshape(len(labels), -1)
        mentions = np.array([encoder.mention(sentences, label) for label in labels])
        ones = np.ones((len(labels), 1), np.float32)
        choices = np.concatenate([actions, repeats, mentions, ones], axis=1)

        seen = np.sum([encoder.sentence(goal, sentence) for sentence in sentences], axis=0) / len(sentences) ** 0.5
        # What is on offer says much of the state. A choice counts by how far it differs from the others.
        spread = in_goal - in_goal.mean(0)
        distances = (spread * spread).sum(1)
        offered = distances @ spread / (distances.sum() + 1e-6)
        context = encoder.text(goal).mean, seen.ravel(), offered, (_MEMORY_SCALES * self._memory).ravel(), ones[0]
        return View(encoder.log_probs(self._prompt, labels), choices, np.concatenate(context))
