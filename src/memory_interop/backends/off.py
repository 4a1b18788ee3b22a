"""The backend that turns recall off."""

from .protocol import Backend, Candidate, Capabilities, Question


class OffBackend(Backend):
    """It keeps nothing, so the protocol's empty methods serve."""

    name = "off"
    capabilities = Capabilities(vectors=False, recall=False)

    def retrieve(self, space: str, question: Question) -> list[Candidate]:
        return []
