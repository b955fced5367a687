"""BM25 over the text that WebShop indexes, by SQLite's FTS5."""

import re
import sqlite3
import threading
import weakref
from collections.abc import Iterable
from functools import lru_cache

from envrig.envs.webshop._files import Product

_RESULTS = 50
# Lucene's English stop words
_STOP = re.compile(
    r"an?|and|are|as|at|be|but|by|for|if|in|into|is|it|no|not|of|on|or|such|that|the|their|then|there|these|they|this"
    r"|to|was|will|with"
)


class Index:
    def __init__(self, products: Iterable[Product]) -> None:
        self._products = list(products)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute("CREATE VIRTUAL TABLE pages USING fts5(text, content='', tokenize='porter unicode61')")
        self._db.executemany("INSERT INTO pages(rowid, text) VALUES (?, ?)", enumerate(map(_text, self._products)))
        self.search = lru_cache(maxsize=4096)(self._search)

    def _search(self, query: str) -> tuple[Product, ...]:
        """The best products that have any of the query's words."""
        words = [word for word in re.findall(r"[^\W_]+", query.lower()) if not _STOP.fullmatch(word)]
        if not words:
            return ()
        with self._lock:
            rows = self._db.execute(
                "SELECT rowid FROM pages WHERE pages MATCH ? ORDER BY rank, rowid LIMIT ?",
                (" OR ".join(f'"{word}"' for word in words), _RESULTS),
            )
            return tuple(self._products[row] for (row,) in rows)


def _text(product: Product) -> str:
    options = (f"{name}: {', '.join(values)}" for name, values in product.options.items())
    return " ".join([product.name, product.full_description, *product.small_description[:1], *options])
