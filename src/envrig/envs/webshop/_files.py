"""Reads WebShop's files: the search documents or the raw items, and the instructions."""

import json
import lzma
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from envrig.core.args import arg
from envrig.core.errors import InputError

T = TypeVar("T")
_PRODUCT_FILES = ("*documents.jsonl", "*documents.jsonl.xz", "items_shuffle*.json")
_ASIN_LENGTH = 10


def _prices(value: object) -> object:
    """A raw item spells "$8.99 - $1,012.00"; one without a price costs 100."""
    if isinstance(value, str):
        value = [re.sub(r"[^\d.]", "", part) for part in value.split("$")[1:3]]
    return value or [100.0]


class Instruction(BaseModel):
    """What a shopper asks for. Only human instructions name options."""

    instruction: str | None = None
    instruction_attributes: list[str] | None = None
    instruction_options: list[str] = []
    attributes: list[str] = []


class _Variant(BaseModel):
    value: str


class Product(BaseModel):
    """The fields that a raw item and a search document's `product` share."""

    asin: str
    name: str
    query: Annotated[str, BeforeValidator(lambda text: str(text).lower().strip())]
    product_category: str
    full_description: str
    small_description: Annotated[list[str], BeforeValidator(lambda text: [text] if isinstance(text, str) else text)]
    pricing: Annotated[list[float], BeforeValidator(_prices)] = [100.0]
    customization_options: Annotated[dict[str, list[_Variant] | None], BeforeValidator(lambda given: given or {})] = {}
    attributes: list[str] = Field([], alias="Attributes")
    instructions: list[Instruction] = []

    @property
    def options(self) -> dict[str, list[str]]:
        return {
            name.lower(): [variant.value.strip().replace("/", " | ").lower() for variant in variants]
            for name, variants in self.customization_options.items()
            if variants is not None
        }


class _Document(BaseModel):
    product: Product


@dataclass(frozen=True, slots=True)
class Files:
    """A folder's files and their modification times: the cache key for their content."""

    products: Path
    instructions: Path
    human: Path | None
    changed: tuple[int, ...]

    @classmethod
    def at(cls, where: Path) -> "Files":
        """`where` is the folder, or the product file to take where it holds several."""
        if not where.exists():
            raise InputError(f"{where}: no such folder. {_how_to_get()}")
        folder = where if where.is_dir() else where.parent
        found = [path for pattern in _PRODUCT_FILES for path in sorted(folder.glob(pattern))]
        if not where.is_dir():
            found = [where]
        if not found:
            raise InputError(f"{folder} holds no products ({', '.join(_PRODUCT_FILES)}). {_how_to_get()}")
        if len({"1000" in path.name for path in found}) > 1:
            names = ", ".join(path.name for path in found)
            raise InputError(
                f"{folder} holds several catalogues ({names}). Name one: {arg('env', 'webshop:' + str(found[0]))}"
            )
        names_by_size = ["items_ins_v2.json", "items_ins_v2_1000.json"][:: -1 if "1000" in found[0].name else 1]
        instructions = next((folder / name for name in names_by_size if (folder / name).is_file()), None)
        if instructions is None:
            raise InputError(f"{folder} holds no goals ({names_by_size[0]}). {_how_to_get()}")
        human = path if (path := folder / "items_human_ins.json").is_file() else None
        changed = tuple(path.stat().st_mtime_ns for path in (found[0], instructions, human) if path)
        return cls(found[0], instructions, human, changed)

    def read(self) -> tuple[dict[str, Product], Mapping[str, Instruction]]:
        """The products by ASIN, in the file's order, and the synthetic instruction of each."""
        wishes = _read(self.instructions, TypeAdapter(dict[str, Instruction]))
        human = _read(self.human, TypeAdapter(dict[str, list[Instruction]])) if self.human else {}
        products: dict[str, Product] = {}
        for product in _products(self.products):
            if product.asin in wishes:
                product.attributes = wishes[product.asin].attributes
            product.instructions = human.get(product.asin, product.instructions)
            products.setdefault(product.asin, product)
        return products, wishes


def _products(path: Path) -> Iterator[Product]:
    if path.suffix == ".json":
        for number, item in enumerate(_read(path, TypeAdapter(list[dict[str, Any]])), 1):
            # WebShop's own loader drops the rows that its scraper garbled.
            if item.get("asin") != "nan" and len(str(item.get("asin"))) <= _ASIN_LENGTH:
                with _reading(f"{path}, item {number}"):
                    yield Product.model_validate(item)
        return
    opener = lzma.open if path.suffix == ".xz" else open
    with _reading(str(path)), opener(path, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                with _reading(f"{path}, line {number}"):
                    yield _Document.model_validate(json.loads(line)).product


def _read(path: Path, shape: TypeAdapter[T]) -> T:
    with _reading(str(path)):
        return shape.validate_python(json.loads(path.read_text(encoding="utf-8-sig")))


@contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the whole"
        raise InputError(f"{place}: {field}: {first['msg']}. Download the file again.") from None
    except (OSError, ValueError, EOFError, RecursionError, lzma.LZMAError) as error:
        raise InputError(f"{place} cannot be read: {error}. Download the file again.") from None


def _how_to_get() -> str:
    return (
        "Get the data with setup.sh of github.com/princeton-nlp/WebShop, and give its data folder as "
        f"{arg('env', 'webshop:DIR')}."
    )
