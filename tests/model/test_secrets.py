"""Secrets are masked and ordinary text is left alone. Keys are put together here, so that no scanner flags the file."""

import base64
import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_interop.model.secrets import mask_secrets, mask_value

HEX = hashlib.sha256(b"made up").hexdigest()
BODY = base64.b64encode(hashlib.shake_256(b"made up").digest(200)).decode()
MIXED = "".join(filter(str.isalnum, BODY))
LINES = [BODY[start : start + 64] for start in range(0, len(BODY), 64)]
BEGIN, END = (f"-----{edge} RSA PRIVATE " + "KEY-----" for edge in ("BEGIN", "END"))
JWT = ".".join(
    base64.urlsafe_b64encode(part).decode().rstrip("=") for part in (b'{"alg":"HS256"}', b'{"sub":"ann"}', b"s" * 32)
)

SECRETS = [
    ("my api key is {} and it expired", f"sk-live-{HEX[:32]}"),
    ("try {}", f"sk-proj-{MIXED[:48]}"),
    ("try {}.", f"ghp_{MIXED[:36]}"),
    ("{} is for the hub", f"hf_{''.join(filter(str.isalpha, MIXED))[:34]}"),
    ("maps: {}", f"AIza{MIXED[:35]}"),
    ("id {}", f"AKIA{base64.b32encode(HEX.encode()).decode()[:16]}"),
    ("I got {} back", JWT),
    ("the token is {}", HEX[:40]),
    ("here's my key: {}", MIXED[:24]),
    ("The API key for staging is {}.", "550e8400-e29b-41d4-a716-446655440000"),
    ("Authorization: Bearer {}", MIXED[:30]),
    ("Authorization: Basic {}", "Ym9iOnMzY3JldA=="),
    ("X-Api-Key: {}", HEX[:20]),
    ("Cookie: {}", f"session={HEX[:20]}; theme=dark"),
    ("the password is {}", "Tr0ub4dor&3"),
    ("The password is {}. Keep it safe.", "Tr0ub4dor&3"),
    ("my wifi password's {}", "hunter2"),
    ("my password is {}", "swordfish"),
    ("my password is {} and my name is Bob", "swordfish"),
    ("my password is {}", "Summer2024!"),
    ("my password is {}", "123456"),
    ("my password is {}", "123abc"),
    ("my password is {}", "p@ss(w0rd"),
    ("my password is {}", "password123"),
    ("my passphrase is {}.", "correct horse battery staple"),
    ('the password is "{}", with spaces', "open sesame"),
    ("pw: {}", "hunter2"),
    ("Password: {}\nUser: bob", "swordfish"),
    ("**Password:** {}", "hunter2"),
    ("Password:\n{}", "hunter2"),
    ("user admin pass {}", "hunter2"),
    ("log in with password {} please", "hunter2"),
    ("The password for the guest network is {}", "sunflower"),
    ("I changed my password to {} yesterday", "N3wPass!x"),
    ("use {} as the password", "hunter2"),
    ("{} is my wifi password", "hunter2"),
    ("my PIN is {}", "4821"),
    ("The password for the prod database at our Oslo office is {}", "Fjord!2291"),
    ("My password was {0} and now it is {0}", "N3wPass!x"),
    ("I changed my password from {0} to {0}.", "N3wPass!x"),
    ("login: admin / {}", "Tr0ub4dor&3"),
    ("Mein WLAN-Passwort lautet {}", "Sommer2024"),
    ("mon mot de passe est {}", "soleil123"),
    ("la contraseña del wifi es {}", "gato1234"),
    ("minha senha é {}", "gato1234"),
    ("пароль от вайфая {}", "qwerty123"),
    ("Мой пароль: {}", "qwerty123"),
    ("我的密码是{}。", "abc12345"),
    ("パスワードは{}です", "abc12345"),
    ("비밀번호는 {}입니다", "abc12345"),
    ("İyi, şifrem {}", "kedi1234"),
    ("postgresql://ann:{}@db.example:5432/app", "s3cr@t"),
    ("https://ann:{}@example.com/", "swordfish"),
    ("https://example.com/a?access_token={}&page=2", HEX[:24]),
    ("Server=db;Password={};Database=app", "hunter2"),
    ("export DB_PASSWORD={}\nPORT=80", "swordfish"),
    ("PGPASSWORD={} psql", "swordfish"),
    ("DB_PASS={}", "hunter2"),
    ("SERVICE_TOKEN={}", HEX[:16]),
    ('{{"user": "ann", "password": "{}"}}', "x"),
    ('{{\\"password\\": \\"{}\\"}}', "swordfish"),
    ("db:\n  password: {}\n  port: 5432", "swordfish"),
    ("wifi: password: {}\nroom: 4", "open sesame"),
    ("password: {}", "amazing"),
    ("<password>{}</password>", "hunter2"),
    ("login --password {} --verbose", "swordfish"),
    ("login --password={}", "swordfish"),
    ("login --token {}", HEX[:32]),
    ("mysql -u root -p{} app", "swordfish"),
    ("curl -u ann:{} https://example.com", "s3cret"),
    (f"{BEGIN}\n{{}}\n{END}\nIs it valid?", "\n".join(LINES)),
    (f"{BEGIN} {{}} {END}", " ".join(LINES)),
    (f'"{BEGIN}\\n{{}}\\n{END}\\n"', "\\n".join(LINES)),
    (f"{BEGIN}\n{{}}\nWhy does it fail?", "\n".join([*LINES[:2], "AbC1"])),
    (f"It ends with\n{{}}\n{END}", "\n".join(LINES[2:])),
]
ORDINARY = [
    "Order 112-4455667-8899001 arrives on 2026-03-04.",
    f"Fixed in commit {HEX[:40]}.",
    "The id is 550e8400-e29b-41d4-a716-446655440000",
    f"The public key is {MIXED[:40]}",
    "What's the key to a good risotto?",
    "The key is patience. The secret is butter.",
    "my password is too weak",
    "My password is incorrect.",
    "The password is case-sensitive.",
    "The password is 12 characters long",
    "The password hash is SHA-256.",
    "I forgot my password and my passport number is X1234567.",
    "I changed my password on 2026-03-04",
    "Password: required",
    "password: must be long",
    "  password: hashedPassword,",
    "Mein Passwort ist falsch.",
    "My boarding pass is for flight LH1234.",
    "Pin it to version 1.2.3",
    "The token limit is 128000",
    'password = request.form["password"]',
    "connect(user=user, password=password)",
    "def login(password: str) -> None:",
    "api_key = os.environ['API_KEY']",
    "password: ${DB_PASSWORD}",
    "token = get_token(user1)",
    "postgresql://ann:${PASSWORD}@db/app",
    "http://localhost:8080/@ann",
    "pip install sk-learn-extras-for-everyone",
    f"The file starts with {BEGIN} and I do not know what it is.",
    "half a pair \ud800",
    "",
]


@pytest.mark.parametrize(("template", "secret"), SECRETS)
def test_only_the_secret_is_masked(template, secret):
    masked = template.format("[secret]")
    assert mask_secrets(template.format(secret)) == masked
    assert mask_secrets(masked) == masked


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays(text):
    assert mask_secrets(text) == text


def test_a_key_is_found_anywhere_in_a_long_text():
    key = f"AIza{MIXED[:35]}"
    for length in range(300, 700, 7):
        text = f"{'é' * length} {key} " * 5
        assert mask_secrets(text) == text.replace(key, "[secret]")


@given(st.lists(st.sampled_from([template.format(secret) for template, secret in SECRETS] + ORDINARY), max_size=4))
def test_masking_twice_changes_nothing(texts):
    masked = mask_secrets("\n".join(texts))
    assert mask_secrets(masked) == masked


def test_a_field_is_masked_by_its_name_or_its_text():
    value = {
        "password": "x",
        "db": [{"apiKey": "abcdefgh", "pin": 4821, "port": 5432, "note": "pw: hunter2"}],
        "tokens": [HEX],
        "key": "colour",
        "max_tokens": 1000,
        "has_password": True,
        "password_hint": "a fish",
    }
    assert mask_value(value) == value | {
        "password": "[secret]",
        "db": [{"apiKey": "[secret]", "pin": "[secret]", "port": 5432, "note": "pw: [secret]"}],
        "tokens": ["[secret]"],
    }
    assert value["password"] == "x"


def test_a_value_is_masked_by_the_name_beside_it():
    pairs = [{"name": "DB_PASSWORD", "value": "hunter2"}, {"name": "DB_PORT", "value": "5432"}]
    assert [pair["value"] for pair in mask_value(pairs)] == ["[secret]", "5432"]
    for text in (json.dumps(pairs), "name: DB_PASSWORD\nvalue: hunter2"):
        assert mask_secrets(text) == text.replace("hunter2", "[secret]")
