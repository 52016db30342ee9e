"""The OpenAPI document: what FastAPI reads from the routes, and what it cannot know of them."""

from turnwire_gateway.reference.document import document_of

__all__ = ["document_of"]
