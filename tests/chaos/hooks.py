"""The fault suite's hooks. Each takes off the mark that its kind of text is written with.

One client's agents have hooks, so the others' still show what happens without.
"""

from turnwire import hook

HOOKED_CLIENT = "west"


def marked(text, kind, *, whose=None):
    """`whose` is a text that names the client, if this one does not."""
    return f"{text}~{kind}" if f"@{HOOKED_CLIENT}" in (whose or text) else text


def _removing(name, *kinds):
    async def remove(text: str):
        for kind in kinds:
            text = text.replace(f"~{kind}", "")
        return text

    # It must outlast any outage, or its turn would rightly fail.
    return hook(name=name, timeout_s=600)(remove)


HOOKS = [
    _removing("message", "message", "task"),
    _removing("result", "result"),
    _removing("reply", "reply"),
]
