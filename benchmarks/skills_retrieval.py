"""How often retrieval finds skills of the right ALFWorld task type, on training games only.

    python benchmarks/skills_retrieval.py DIR [--embedder onnx:Xenova/all-MiniLM-L6-v2]

Of the `train` and `valid_train` games, 100 make the banks and the others ask. Each asks twice: with the goal that the
game shows, and with the description that one of ALFRED's annotators gave the same task.
"""

import argparse
import asyncio
import json
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean

from skills_written import WRITTEN

from envrig.runtime.ledger import Ledger
from envrig.runtime.lookup import Source
from envrig.runtime.store import Store
from envrig.train.skills.bank import MAX_SHOWN, SkillBank, retrieval_text
from envrig.train.skills.embeddings import Embeddings, open_embedding_model
from envrig.train.skills.skill import Skill
from envrig.train.skills.words import WordEmbedder, vector_of

SOURCES = 100


class RareWords(WordEmbedder):
    """The usual alternative: TF-IDF over the bank."""

    def __init__(self, skills):
        self.skills = len(skills)
        self.holders = Counter(t for skill in skills for t in vector_of(retrieval_text(skill)))

    async def embed(self, texts):
        return [self.weighed(vector) for vector in await super().embed(texts)]

    def weighed(self, vector):
        weights = {term: w * math.log((self.skills + 1) / (self.holders[term] + 0.5)) for term, w in vector.items()}
        length = math.hypot(*weights.values()) or 1
        return {term: weight / length for term, weight in weights.items()}


def games(folder):
    """(type, goal, description) for each training game, shuffled."""
    env, found = Source.of(f"alfworld:{folder}").make(), []
    for task in env.tasks("train") + env.tasks("valid_train"):
        data = json.loads(Path(folder, "json_2.1.1", task, "traj_data.json").read_text())
        found.append((data["task_type"], env.reset(task, 0).goal, data["turk_annotations"]["anns"][0]["task_desc"]))
    Random(0).shuffle(found)
    return found


def banks(sources):
    """Each maps a skill to its type."""
    rng = Random(0)
    return {
        "texts alone": {skill: kind for kind, skills in WRITTEN.items() for skill in skills},
        "texts and goals": {replace(rng.choice(WRITTEN[kind]), goals=(goal,)): kind for kind, goal, _ in sources},
        "goals alone": {Skill("", "", "", (goal,)): kind for kind, goal, _ in sources},
    }


async def main(folder, specs):
    everything = games(folder)
    sources, asking = everything[:SOURCES], everything[SOURCES:]
    embedders = {"words": lambda _: WordEmbedder(), "tf-idf": RareWords}
    models = [open_embedding_model(spec, 600) for spec in specs]
    for model in models:
        store = Store(":memory:")
        embeddings = Embeddings(model, store, Ledger(store))
        embedders[model.name] = lambda _, embeddings=embeddings: embeddings
    print(f"{len(asking)} games ask. Of the right type: the first skill / the share of all {MAX_SHOWN}.")
    for name, kinds in banks(sources).items():
        chance = fmean(kind == game[0] for game in asking for kind in kinds.values())
        print(f"\n{name} ({len(kinds)} skills; chance {chance:.2f})")
        for label, embedder in embedders.items():
            bank, cells = SkillBank(list(kinds), embedder(list(kinds))), []
            for column, query in ((1, "goal"), (2, "description")):
                hits = [[kinds[skill] == game[0] for skill in await bank.pick(game[column])] for game in asking]
                cells.append(f"{query} {fmean(h[0] for h in hits):.2f} / {fmean(map(fmean, hits)):.2f}")
            print(f"  {label:32}", *cells, sep="   ")
    for model in models:
        await model.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--embedder", action="append", default=[])
    given = parser.parse_args()
    asyncio.run(main(given.folder, given.embedder))
