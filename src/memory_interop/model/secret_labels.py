"""Finds values that are secrets because of what they are called: "my password is ...", `API_KEY=...`.

Every repetition here is bounded, so each label costs a bounded time.
"""

import re
from collections.abc import Iterator

from .patterns import lazy

_PASSWORDS = (
    "password|passwd|passphrase|pass phrase|passcode|seed phrase|recovery phrase|passwort|kennwort|mot de passe|"
    "contraseña|contrasena|senha|palavra-passe|wachtwoord|lösenord|passord|adgangskode|salasana|hasło|heslo|jelszó|"
    "şifre|kata sandi|mật khẩu|пароль|κωδικός|סיסמה|كلمة المرور|كلمة السر|पासवर्ड|รหัสผ่าน|"
    "密码|密碼|パスワード|비밀번호|비번"
)
_PINS = "pin code|pin number|pin|cvv|cvc|пин-код|暗証番号"
_KEYS = (
    "key|token|secret|credentials|credential|bearer|auth|schlüssel|clé|clave|chave|chiave|ключ|токен|"
    "密钥|令牌|キー|トークン"
)
_LABEL = lazy(
    rf"(?P<password>{_PASSWORDS}|(?<![a-z])(?:pwd?|psk|mdp)(?![a-z]))|(?<![a-z])(?P<pin>{_PINS})(?![a-z])"
    rf"|(?<![a-z])(?P<pass>pass)(?![a-z])|(?P<key>{_KEYS})(?![a-z])"
)
_ALL_WORDS = f"{_PASSWORDS}|{_PINS}|{_KEYS}|pw|psk|mdp|pass".split("|")
_WORDS = [word for word in _ALL_WORDS if not any(word != start and word.startswith(start) for start in _ALL_WORDS)]
_ASCII_WORDS = list(filter(str.isascii, _WORDS))
_CREDENTIAL = lazy(
    r"(?:(?:api|access|secret|private|auth|refresh|session|bot|licen[sc]e|signing|encryption|master|account|client|app"
    r"|jwt|wi-?fi|wpa2?)[ _-]?(?:key|token|secret)|_(?:token|secret))$"
)
_PUBLIC = lazy(r"(?:public|primary|foreign|cache|idempotency|partition|sort|object|page|next)[ _-]?(?:key|token)$")

_IS = r"is|was|['\u2019]s|ist|lautet|est|es|é|è|är|er|jest|je|это|هي|adalah|là"
_NOW = r"(?:(?:now|still|just|actually|currently|set to|changed to|reset to|jetzt|ahora|agora) )?"
_SIGN = r"\\?[\"'`*\]]{0,3}[ \t]{0,8}(?P<sign>:=|=>|[:=\uff1a])(?!=)(?:\*\*(?= ))?[ \t]{0,8}"
_WORD = r"[^\s:=,;!?]{0,39}[^\s:=,;!?.]"
_FOR = rf"(?: (?:for|to|of|on|at)(?: {_WORD}){{1,9}}?)?"
_ANY_WORDS = rf"\w{{0,3}}(?: (?!(?:and|but|so|und|et|y|и) ){_WORD}){{0,5}}?"
_SAYS = rf"(?: |(?=['\u2019]))(?:{_IS}|will be)(?::\s{{1,4}}| ){_NOW}"
# What may stand between a label and its value, and whether it is sure enough for a value that is a plain word.
_LINKS = [
    (lazy(pattern, re.IGNORECASE), is_sure)
    for pattern, is_sure in [
        (rf"\d?{_FOR}{_SIGN}", True),
        (rf"\\?[\"']?,?\s{{1,40}}\\?[\"']?value{_SIGN}", True),
        (rf"{_FOR} ?(?:is|['\u2019]s):? {_NOW}", True),
        (
            rf"{_ANY_WORDS}(?:{_SAYS}| (?:to|from|auf) | [-\u2013\u2014] |[:?]\s{{1,4}}(?:it['\u2019]?s )?)",
            False,
        ),
        (rf"(?:m|nya| от {_WORD})? |>| ?(?:[是为為は를는]|改成|改为|คือ)[:\uff1a]? ?", False),
    ]
]
_VALUE = lazy(
    r"\\?[\"'`\u201c\u2018\u00ab\u300c](?P<quoted>[^\s,;)][^\n]{0,199}?)\\?[\"'`\u201d\u2019\u00bb\u300d](?![A-Za-z0-9])"
    r"|(?:\*\*)?(?P<bare>[^\s\"'`\u3000-\ud7ff\uff00-\uffef]{1,2000})"
)
_REPLACED = lazy(
    r"[\"'`]?[,;.]? (?:(?:and|but) )?(?:I )?"
    r"(?:now it(?: is|['\u2019]?s)|it(?: is|['\u2019]?s) now|now|(?:the )?new one(?: is|:)|(?:changed it )?to) ",
    re.IGNORECASE,
)
_VALUE_END = lazy(r"&\w+=|[;,]\w[\w ]{0,20}=|</|\\n|\*\*$")
_FIELD = lazy(r"(?:^[ \t-]*|: )[a-z_]+\Z", re.MULTILINE)  # as in YAML, and in the text of a structured value
_LINE = lazy(r"[^\n]{0,199}[^\s,;](?=[ \t\r]*$)", re.MULTILINE)
_VALUE_FIRST = lazy(r"(?<!\S)[\"'`]?([^\s\"'`]{4,60})[\"'`]? (?:is|as) (?:my|the|our|your)(?: [\w-]{1,15})? $")
_PHRASE = lazy(r"[^\W\d_][\w-]{0,39}(?: (?!and |but |so )[^\W\d_]{1,20}){0,23}(?= and | but | so |[.,;!)]| *$)", re.M)

_REFERENCE = lazy(
    r"[$%]\{|\$\(|\$[A-Za-z_]+$|\$[A-Z_\d]+$|%\w+%|%\(?\w*\)?s$|[<{\[(]|\W+$|[xX]+$"
    r"|\w+://|~?\.{0,2}/\w+/|--?[a-z]"
    r"|[A-Za-z_][\w.]*(?:\(|\[['\"]?$)|[A-Za-z_]+(?:\??\.[A-Za-z_]+|\[\w+\])+$|[\w.+-]+@[\w-]+\.[a-z.]+$"
)
_MEASURE = lazy(
    r"\d{1,3}(?:[-+\u2013]\d{0,3}-?[a-z]{0,10}|-[a-z]{3,10})$"
    r"|(?:sha|aes|rsa|hs|rs|md|utf|base|argon|pbkdf|wpa|oauth|v)-?\d[\d.]*(?:id)?$"
    r"|\d{4}-\d\d-\d\d$|\d+\.\d+[\d.]*$",
    re.IGNORECASE,
)
_RANDOM = lazy(r"(?=[A-Za-z]{0,40}\d)(?=\d{0,40}[A-Za-z])[A-Za-z0-9]{16}")
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a an the my your our his her their its this that these those it i you we they is are be not no yes too very
        so in on at of to for with by from as or if than then what which how when where here there now also still just
        only never always all any some one more less must should can will has have like about enough again""",
    )
)
_ORDINARY_WORDS = _FUNCTION_WORDS | frozenset(
    re.findall(
        r"\w+",
        """weak strong wrong right correct incorrect valid invalid long short simple easy hard good bad fine ok okay
        safe unsafe secure insecure secret private public old new same different empty blank null none nil true false
        set unset reset sent lost gone stolen known unknown forgotten hidden shown given kept broken optional
        mandatory necessary important unique random complex common obvious temporary ready due below above attached
        terrible awful stronger weaker longer better present absent crucial essential key plain plaintext str string
        text bytes int bool boolean varchar char secretstr await lambda""",
    )
)
_ASKS = lazy(
    rf"(?<![a-z])(?:{_PASSWORDS}|{_PINS}|(?:api|secret|access|private) (?:key|token))(?![a-z])"
    r"[^.!?]{0,80}[?:\uff1f]\W*$|\b(?:enter|type|send|paste|give|tell|provide)\b[^.!?]{0,40}\b(?:password|pin)\b[^.!?]*\W*$",
    re.IGNORECASE,
)
_NO_SECRET = lazy(r"(?:yes|yeah|yep|sure|no|nope|nah|ok|okay|please|thanks|i|done)[.,!]*$")
_DESCRIBES = lazy(r"(?:ed|ing|ly|[ai]ble|ive|less|ful|ous)$|pass|pwd")


def labelled_secrets(text: str) -> Iterator[tuple[int, int]]:
    lowered = text.replace("\u0130", "i").lower()  # the one letter that grows in lower case
    for label in _labels(lowered):
        kind = _kind(label)
        for link, is_sure in _LINKS if kind else []:
            if (found := link.match(text, label.end())) and (span := _value(text, label, found, kind, is_sure)):
                yield span
                if (again := _REPLACED.match(text, span[1])) and (new := _value(text, label, again, kind, False)):
                    yield new
                break
        first = kind == "password" and _VALUE_FIRST.search(text, max(label.start() - 90, 0), label.start())
        if first and _looks_secret(first[1], kind):
            yield first.span(1)


def is_secret_field(name: str, value: str) -> bool:
    """Whether a field of this name, in a structured value, holds a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[-60:]).lower().removesuffix("s" if name[-2:] != "ss" else "")
    label = next((label for label in _LABEL.finditer(words) if label.end() == len(words)), None)
    kind = _kind(label) if label else ""
    if kind == "password":
        return bool(value)
    return bool(kind) and " " not in value and (_looks_secret(value, kind) or (kind == "credential" and len(value) > 7))


def could_be_secret(answer: str) -> bool:
    """Whether a message may be only a password, if one was asked for."""
    words = answer.lower().split() if len(answer) <= 200 else []
    return 1 <= len(words) <= 5 and not _NO_SECRET.match(words[0]) and not answer.rstrip().endswith("?")


def asks_for_secret(question: str) -> bool:
    return _ASKS.search(question[-200:]) is not None


def _labels(lowered: str) -> Iterator[re.Match[str]]:
    """Looking for each word is several times faster than letting the pattern try every place."""
    starts = set()
    for word in _ASCII_WORDS if lowered.isascii() else _WORDS:
        start = lowered.find(word)
        while start >= 0:
            starts.add(start)
            start = lowered.find(word, start + 1)
    return filter(None, (_LABEL.match(lowered, start) for start in sorted(starts)))


def _kind(label: re.Match[str]) -> str:
    """One of password, pin, pass, credential and key. The last is an everyday word, and needs the most evidence."""
    before = label.string[max(label.start() - 15, 0) : label.end()]
    if label["pass"] and before.endswith("_pass"):
        return "password"
    if label["key"] and _PUBLIC.search(before):
        return ""
    return "credential" if label["key"] and _CREDENTIAL.search(before) else str(label.lastgroup)


def _value(text: str, label: re.Match[str], link: re.Match[str], kind: str, is_sure: bool) -> tuple[int, int] | None:
    found = _VALUE.match(text, link.end())
    if not found or (kind == "pass" and not link.groupdict().get("sign") and link[0] != " "):
        return None
    if value := found["quoted"]:
        is_literal = is_sure and kind == "password" and not value.startswith(("$", "{", "<", "*", "%"))
        return found.span("quoted") if is_literal or (" " not in value and _looks_secret(value, kind)) else None
    start, value = found.start("bare"), _VALUE_END.split(found["bare"], 1)[0].rstrip(".,;:?)}\\")
    if _looks_secret(value, kind):
        return start, start + len(value)
    if kind != "password" or _REFERENCE.match(value):
        return None
    word = text[max(label.start() - 40, 0) : label.end()].rsplit(None, 1)[-1]
    is_flag, is_variable = link[0] in ("=", " ") and word.startswith("--"), link[0] == "=" and word.isupper()
    if is_flag or is_variable:
        return start, start + len(value)
    if link[0] == ": " and _FIELD.search(text, max(label.start() - 40, 0), label.end()):
        line = _LINE.match(text, start)
        words = line[0].lower().split() if line else []
        if line and _ORDINARY_WORDS.isdisjoint(words[:1]) and not re.search("pass|pwd|required", line[0].lower()):
            return line.span()
    phrase = _PHRASE.match(text, start) if is_sure and link.groupdict().get("sign") in (None, ":") else None
    return phrase.span() if phrase and _is_chosen(phrase[0].lower().split()) else None


def _looks_secret(value: str, kind: str) -> bool:
    if kind == "pin":
        return value.isdecimal() and 3 <= len(value) <= 8
    if len(value) < 4 or _REFERENCE.match(value) or _MEASURE.match(value):
        return False
    if kind == "key":
        return _RANDOM.search(value) is not None
    has_digit = any(map(str.isdecimal, value))
    if kind == "credential":
        return len(value) >= 8 and (has_digit or len(re.findall("[a-z][A-Z]", value)) > 3)
    if kind == "pass":
        return has_digit and len(value) >= 6 and not value.isdecimal()
    return has_digit or re.search(r"[!@#$%^&*+~]", value.rstrip("!*")) is not None


def _is_chosen(words: list[str]) -> bool:
    """Whether plain words are a password, as "swordfish" is, and do not describe one, as "too weak" does."""
    if len(words) == 1:
        last = words[0].rpartition("-")[2]
        return len(words[0]) >= 4 and last not in _ORDINARY_WORDS and "_" not in last and not _DESCRIBES.search(last)
    return len(words) >= 4 and _FUNCTION_WORDS.isdisjoint(words) and not _DESCRIBES.search(words[0])
