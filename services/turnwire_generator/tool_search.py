"""Finds the tools that a request is about, among more than a model can be shown. No I/O."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import bm25s
import numpy as np
from bm25s.stopwords import STOPWORDS_EN_PLUS
from numpy.typing import NDArray

from turnwire_generator.prompt import ToolOffer

_QUERY_END_CHARS = 2000
"""How much of each end of a long query counts. What is asked seldom stands in the middle."""
_NAME_WEIGHT = 3
_DESCRIPTION_WEIGHT = 2
_STEM_CHARS = 5
_RELATED_WEIGHT = 0.5
_RELATED_WORDS = {
    "weather": "forecast temperature rain snow sunny humid",
    "currency exchange": "dollar euro yen usd eur gbp jpy rupee",
    "convert unit": "ounces pounds grams miles kilometers inches liters cups",
    "multiply product": "times",
    "sum add": "plus total together",
    "calculate": "compute much",
    "search": "find look who information",
    "movie": "film cinema watch actor",
    "music song": "play listen album track",
    "event": "concert show theater game match",
    "calendar schedule": "meeting appointment session",
    "translate language": "english french spanish german chinese japanese",
    "sort": "arrange order smallest largest",
    "command execute": "run shell terminal install kill",
    "ride": "taxi cab",
    "flight": "fly plane airline",
    "hotel": "stay room accommodation",
    "restaurant": "eat dinner lunch",
    "purchase order": "buy",
    "reserve": "book",
    "delete": "remove erase",
    "update": "change modify edit",
    "create": "make new",
    "price cost": "fare fee cheap expensive",
    "date": "when",
    "location address": "where",
}
"""The words that tools are described in, and the everyday words that requests use for them."""
_STOPWORDS = frozenset(STOPWORDS_EN_PLUS)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Scripts in which spaces do not mark words off, so each character is a term."""
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+|\d+")
_ENDING = re.compile(r"(?<=...)(?:ies?|ing|ed|es|(?<!s)s|e|y)$")


class ToolIndex:
    """BM25 over each tool's name, description and parameters."""

    def __init__(self, tools: Sequence[ToolOffer]) -> None:
        self._names = [tool.name for tool in tools]
        self._by_name = {name: position for position, name in enumerate(self._names)}
        documents = [_document(tool) for tool in tools]
        self._vocabulary = {term for document in documents for term in document}
        self._bm25 = bm25s.BM25(k1=3, b=0.6)
        if self._vocabulary:
            self._bm25.index(documents, show_progress=False)

    def search(self, query: str, limit: int) -> list[str]:
        """Name up to `limit` tools that share words with `query`, the best first."""
        if len(query) > 2 * _QUERY_END_CHARS:
            query = f"{query[:_QUERY_END_CHARS]} {query[-_QUERY_END_CHARS:]}"
        terms = set(_terms(query))
        scores = self._scores(terms) + _RELATED_WEIGHT * self._scores(_related(query) - terms)
        # A tool that is asked for by its identifier comes first. A plain word may be chance.
        for word in set(re.findall(r"\w+(?:[.-]\w+)*", query)) & self._by_name.keys():
            if len(_terms(word)) != 1:
                scores[self._by_name[word]] += 1000
        best = np.argsort(-scores, kind="stable")[: max(limit, 0)]
        return [self._names[position] for position in best if scores[position] > 0]

    def _scores(self, terms: set[str]) -> NDArray[np.float32]:
        known = sorted(terms & self._vocabulary)
        return self._bm25.get_scores(known) if known else np.zeros(len(self._names), np.float32)


def _document(tool: ToolOffer) -> list[str]:
    return (
        _terms(tool.name) * _NAME_WEIGHT
        + _terms(tool.description) * _DESCRIPTION_WEIGHT
        + _terms(" ".join(_schema_words(tool.parameters)))
    )


def _schema_words(schema: Any) -> Iterator[str]:
    """A schema's parameter names, descriptions and choices, at any depth."""
    if isinstance(schema, list):
        for part in schema:
            yield from _schema_words(part)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword == "description" and isinstance(value, str):
                yield value
            elif keyword == "enum" and isinstance(value, list):
                yield from map(str, value)
            elif keyword == "properties" and isinstance(value, dict):
                yield from value
                yield from _schema_words(list(value.values()))
            else:
                yield from _schema_words(value)


def _related(query: str) -> set[str]:
    stems = set(map(_stem, _words(query)))
    return {term for terms, cues in _thesaurus() if cues & stems for term in terms}


@cache
def _thesaurus() -> list[tuple[list[str], set[str]]]:
    return [(_terms(key), set(map(_stem, cues.split()))) for key, cues in _RELATED_WORDS.items()]


def _terms(text: str) -> list[str]:
    return [_stem(word) for word in _words(text) if word not in _STOPWORDS]


def _words(text: str) -> list[str]:
    return _WORD.findall(_CAMEL_HUMP.sub(" ", text).casefold())


@lru_cache(maxsize=16384)
def _stem(word: str) -> str:
    return _ENDING.sub("", word)[:_STEM_CHARS]
