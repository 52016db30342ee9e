"""Images that are given as links, which Turnwire never fetches."""

from typing import Any

from turnwire_schemas.images import is_data_url, url_in

_NOTE = "[An image is not shown: it is not a data URL, and none is fetched.]"


def with_notes_for_links(item: Any) -> Any:
    """Only a new question is refused for a link.

    Clients send their history again with each message, and a result's call has happened.
    """
    if not isinstance(item, dict):
        return item
    lists = (name for name in ("content", "output") if isinstance(item.get(name), list))
    return item | {name: [*map(_noted, item[name])] for name in lists}


def with_notes_before_the_question(items: list[Any]) -> list[Any]:
    match items:
        case [*earlier, {"role": "user"} as question]:
            return [*map(with_notes_for_links, earlier), question]
    return [*map(with_notes_for_links, items)]


def _noted(part: Any) -> Any:
    return _NOTE if (url := url_in(part)) and not is_data_url(url) else part
