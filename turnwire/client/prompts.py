"""Reads all of a turn's prompts, which may take several pages."""

from turnwire.client.connection import Connection
from turnwire_schemas.prompts import Prompts, PromptsQuery


async def read_prompts(connection: Connection, query: PromptsQuery) -> Prompts:
    whole = page = await connection.query(query)
    while page.next is not None:
        page = await connection.query(
            query.model_copy(update={"index": page.index, "cursor": page.next})
        )
        more = {"prompts": whole.prompts + page.prompts, "lacks": whole.lacks or page.lacks}
        whole = page.model_copy(update=more)
    return whole
