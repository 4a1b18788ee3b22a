"""Tells English from other languages, as far as an English embedder needs it."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from ...model.patterns import lazy
from ..arrays import Mask
from .words import STOP_TERMS, terms

ENGLISH, OTHER_LATIN, OTHER_SCRIPT = 0, 1, 2

# Function words that are not also English ones. Spanish, Portuguese, French, Italian, German, Dutch, Nordic
# languages, Polish, Turkish, Indonesian, Russian, Chinese and Japanese.
FUNCTION_TERMS = (
    frozenset(
        terms(
            """el la los las un una de del que es en por para se mi mis tu su yo soy estoy esta tengo como donde cuando
            cual quien muy pero y al lo nos hola gracias um uma os da dos das na nao eu meu minha voce sou estou
            tenho qual onde obrigado obrigada le les des du une et est je suis il elle nous vous mon ma mes dans sur
            avec pas qui quel quelle ou au ai ce ne merci bonjour di che sono mio mia ho gli della nel grazie e der
            dem ein eine einen und ist ich mein meine meinen nicht mit wie wo wer wann auf zu fur von im ein habe wir
            sie sind danke het een ik mijn niet naar heb hoe waar zijn och og jag jeg att det ar er inte ikke hvor
            jest nie sie jak gdzie moj moja czy bir ve bu ne icin benim nerede yang saya itu ini tidak apa dengan
            и в не на я что с у а как это по к мой моя мне меня мы наш где когда кто какой какая какое спасибо
            的 了 是 我 你 他 她 们 在 有 吗 呢 什 么 怎 样 哪 这 那 一 个
            什么 怎么 么样 我们 我的 是什 の は が を に で と す か ま"""
        )
    )
    - STOP_TERMS
)

_OTHER_LETTER = lazy(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")
_LATIN_WORD = lazy(r"[A-Za-z]+")
_ACCENTED_WORD = lazy(r"\b(?![A-Z])\w*[\u00df-\u00f6\u00f8-\u024f\u1e00-\u1eff]")
_SAMPLE = 400


def language_of(text: str, found: Collection[int]) -> int:
    """Returns `ENGLISH`, `OTHER_LATIN` or `OTHER_SCRIPT`, and English if unsure. `found` is the text's terms."""
    accented = 0
    if not text.isascii():
        sample = text[:_SAMPLE]
        if len(_OTHER_LETTER.findall(sample)) > 2 * len(_LATIN_WORD.findall(sample)):
            return OTHER_SCRIPT
        accented = len(_ACCENTED_WORD.findall(sample))
    foreign = accented + len(FUNCTION_TERMS.intersection(found))
    return OTHER_LATIN if foreign and foreign > len(_ENGLISH_TERMS.intersection(found)) else ENGLISH


# English stop words, except those that are also common in other languages.
_ENGLISH_TERMS = STOP_TERMS - set(terms("a am an as d do in m me no s so t was will , . ? ! - :"))


def is_legible(languages: NDArray[np.uint8], query: int) -> Mask:
    """For texts in these `languages`, whether an English embedder's cosine with a query in `query` is meaningful.

    Such a model finds any two non-English texts similar.
    """
    return languages <= OTHER_LATIN - query
