"""Recall in other languages, on a small model-written and model-labelled set: twelve facts in seven languages."""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from memory_interop import MemoryStore

from .measuring import print_table

# A fact, then a request that needs it. The same line of each language says the same.
_TEXTS = {
    "English": """
        I am allergic to shellfish. | What food should I avoid?
        We moved to Lisbon last spring. | Which city is my home?
        I work nights as a nurse. | What is my profession?
        My puppy is called Bruno. | What is my dog's name?
        I have played the cello since I was six. | Which musical instrument do I know?
        My daughter starts school in September. | Do I have children?
        I drive an old red Volvo. | What car do I own?
        I swim three times a week. | Which sport do I do?
        I take insulin every morning. | What medication am I on?
        I am saving up for a house. | What is my financial goal?
        I am terrified of planes, so I go by train. | How do I prefer to travel?
        I only drink green tea, never coffee. | What is my favourite beverage?""",
    "German": """
        Ich bin allergisch gegen Meeresfrüchte. | Welches Essen sollte ich meiden?
        Wir sind letzten Frühling nach Lissabon gezogen. | In welcher Stadt wohne ich?
        Ich arbeite nachts als Krankenpfleger. | Was ist mein Beruf?
        Mein Welpe heißt Bruno. | Wie ist der Name meines Hundes?
        Ich spiele Cello, seit ich sechs bin. | Welches Musikinstrument beherrsche ich?
        Meine Tochter kommt im September in die Schule. | Habe ich Kinder?
        Ich fahre einen alten roten Volvo. | Welches Auto besitze ich?
        Ich schwimme dreimal pro Woche. | Welchen Sport treibe ich?
        Ich spritze jeden Morgen Insulin. | Welche Medikamente nehme ich?
        Ich spare für ein Haus. | Was ist mein finanzielles Ziel?
        Ich habe Angst vor Flugzeugen und nehme den Zug. | Wie reise ich am liebsten?
        Ich trinke nur grünen Tee, nie Kaffee. | Was ist mein Lieblingsgetränk?""",
    "Spanish": """
        Soy alérgico al marisco. | ¿Qué comida debo evitar?
        Nos mudamos a Lisboa la primavera pasada. | ¿En qué ciudad vivo?
        Trabajo de noche como enfermero. | ¿Cuál es mi profesión?
        Mi cachorro se llama Bruno. | ¿Cuál es el nombre de mi perro?
        Toco el violonchelo desde los seis años. | ¿Qué instrumento musical domino?
        Mi hija empieza el colegio en septiembre. | ¿Tengo niños?
        Conduzco un viejo Volvo rojo. | ¿Qué coche tengo?
        Nado tres veces por semana. | ¿Qué deporte practico?
        Me pongo insulina cada mañana. | ¿Qué medicamentos tomo?
        Estoy ahorrando para una casa. | ¿Cuál es mi meta financiera?
        Me dan pánico los aviones, así que voy en tren. | ¿Cómo prefiero viajar?
        Solo bebo té verde, nunca café. | ¿Cuál es mi bebida favorita?""",
    "Russian": """
        У меня аллергия на морепродукты. | Какой еды мне избегать?
        Прошлой весной мы переехали в Лиссабон. | В каком городе я живу?
        Я работаю медбратом в ночную смену. | Кто я по профессии?
        Моего щенка зовут Бруно. | Какое имя у моей собаки?
        Я играю на виолончели с шести лет. | Каким музыкальным инструментом я владею?
        Моя дочь в сентябре пойдёт в школу. | Есть ли у меня дети?
        Я вожу старый красный Вольво. | Какая у меня машина?
        Я плаваю три раза в неделю. | Каким спортом я занимаюсь?
        Каждое утро я колю инсулин. | Какие лекарства я принимаю?
        Я коплю на дом. | Какая у меня финансовая цель?
        Я боюсь самолётов и езжу поездом. | Как я предпочитаю путешествовать?
        Я пью только зелёный чай и никогда кофе. | Какой мой любимый напиток?""",
    "Chinese": """
        我对海鲜过敏。 | 我应该避免吃什么食物？
        去年春天我们搬到了里斯本。 | 我住在哪个城市？
        我是上夜班的护士。 | 我的职业是什么？
        我的小狗叫布鲁诺。 | 我的宠物是什么名字？
        我从六岁起就拉大提琴。 | 我会什么乐器？
        我女儿九月开始上学。 | 我有孩子吗？
        我开一辆红色的旧沃尔沃。 | 我有什么车？
        我每周游泳三次。 | 我做什么运动？
        我每天早上打胰岛素。 | 我在用什么药？
        我在攒钱买房。 | 我的财务目标是什么？
        我很怕坐飞机，所以都坐火车。 | 我喜欢怎样旅行？
        我只喝绿茶，从不喝咖啡。 | 我最喜欢的饮料是什么？""",
    "Japanese": """
        甲殻類のアレルギーがあります。 | 避けるべき食べ物は何ですか？
        去年の春にリスボンへ引っ越しました。 | 私はどの街に住んでいますか？
        看護師として夜勤をしています。 | 私の職業は何ですか？
        うちの子犬はブルーノといいます。 | ペットの名前は何ですか？
        六歳からチェロを弾いています。 | 私ができる楽器は何ですか？
        娘は九月に入学します。 | 私に子どもはいますか？
        古い赤いボルボに乗っています。 | 私の車は何ですか？
        週に三回泳いでいます。 | 私はどんなスポーツをしますか？
        毎朝インスリンを打っています。 | 私はどんな薬を使っていますか？
        家を買うために貯金しています。 | 私の経済的な目標は何ですか？
        飛行機が怖いので電車で行きます。 | 私の好きな旅行の手段は何ですか？
        緑茶しか飲まず、コーヒーは飲みません。 | 私の好きな飲み物は何ですか？""",
    "Arabic": """
        لدي حساسية من المأكولات البحرية. | ما الطعام الذي يجب أن أتجنبه؟
        انتقلنا إلى لشبونة في الربيع الماضي. | في أي مدينة أعيش؟
        أعمل ممرضا في الليل. | ما هي مهنتي؟
        جروي يدعى برونو. | ما اسم كلبي؟
        أعزف التشيلو منذ السادسة. | ما الآلة الموسيقية التي أتقنها؟
        ابنتي تبدأ المدرسة في سبتمبر. | هل عندي أطفال؟
        أقود فولفو حمراء قديمة. | ما السيارة التي أملكها؟
        أسبح ثلاث مرات في الأسبوع. | ما الرياضة التي أمارسها؟
        آخذ الأنسولين كل صباح. | ما الدواء الذي أستعمله؟
        أدخر لشراء منزل. | ما هو هدفي المالي؟
        أخاف من الطائرات فأركب القطار. | كيف أفضل السفر؟
        أشرب الشاي الأخضر فقط ولا أشرب القهوة. | ما هو مشروبي المفضل؟""",
}
PAIRS = {name: [line.strip().split(" | ") for line in text.strip().splitlines()] for name, text in _TEXTS.items()}


def first_hits(embedder: str, stored: str) -> dict[str, float]:
    """With the facts stored in one language: for each language, the share of requests whose fact is the first hit."""
    with MemoryStore(":memory:", embedder=embedder, backend="native") as store:
        facts = [store.remember(fact).text for fact, _ in PAIRS[stored]]
        return {
            asked: mean(
                [hit.text for hit in store.search(request, top_k=1)] == [fact]
                for fact, (_, request) in zip(facts, pairs, strict=True)
            )
            for asked, pairs in PAIRS.items()
        }


def run(data: Path, work: Path) -> None:
    print_table(("Embedder", *PAIRS, "Asked in another language"), _rows())


def _rows() -> Iterator[list[str]]:
    for embedder in ("default", "multilingual"):
        shares = {stored: first_hits(embedder, stored) for stored in PAIRS}
        across = mean(shares[stored][asked] for stored in PAIRS for asked in PAIRS if asked != stored)
        yield [embedder, *(f"{shares[name][name]:.2f}" for name in PAIRS), f"{across:.2f}"]
