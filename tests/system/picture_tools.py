"""Tools that return images."""

from tests.rig.pictures import picture
from turnwire import Deferred, Image, ToolContext, tool


@tool(approval=False)
def snap(padding: int):
    return ["Taken.", Image(picture() + bytes(padding))]


@tool(approval=False)
def order(ctx: ToolContext):
    return Deferred(ctx.handle)
