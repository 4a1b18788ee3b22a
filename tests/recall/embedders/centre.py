"""The multilingual model's average vector over everyday texts. `python -m tests.recall.embedders.centre` writes it."""

import json

from memory_interop.recall.embedders import multilingual
from memory_interop.recall.embedders.local import LocalEmbedder
from memory_interop.recall.embedders.vectors import unit

TEXTS = """Thanks, that helps a lot!
Can you explain how this works?
The meeting was moved to Thursday afternoon.
I really enjoyed the film we saw last night.
What would you recommend for a beginner?
Here is a summary of the main points.
My brother fixed the fence over the weekend.
The build fails with a timeout error.
When does the museum open?
I prefer short answers with examples.
We painted the kitchen blue.
Please write a polite reply to this email.
The river flooded the valley in 1953.
How was your day?
I have been reading a book about astronomy.
Sorry, I do not understand.
The invoice is due at the end of the month.
Who won the election?
She gave a talk on ancient history.
I never wear wool.
Kannst du mir dabei helfen?
Der Laden hat am Sonntag geschlossen.
Ich habe gestern meine Nachbarin getroffen.
Il pleut depuis ce matin.
Pourquoi le serveur est-il si lent ?
J'aime beaucoup le jardinage.
¿Dónde dejé las llaves?
El informe estará listo mañana.
Ontem fomos ao teatro.
Quanto costa questo divano?
Ik ben mijn paraplu vergeten.
Jutro mam egzamin z matematyki.
Bu akşam ne yapıyorsun?
Завтра будет холодно.
Почему не работает принтер?
Мне понравилась эта выставка.
请帮我修改这段文字。
今天的会议取消了。
我昨天看了一本小说。
明日の天気はどうですか。
パソコンが壊れてしまいました。
주말에 친구를 만났어요.
이 문제를 어떻게 해결하나요?
متى يبدأ الاجتماع؟
اشتريت هاتفا جديدا أمس.
मुझे यह कहानी बहुत पसंद आई।
Saya lupa membayar tagihan listrik.
Hôm nay tôi rất bận.""".splitlines()


def centre():
    # The base class gives the model's own vectors.
    return unit(LocalEmbedder._embed(multilingual.MultilingualEmbedder(), "", TEXTS)).mean(0)


if __name__ == "__main__":
    multilingual.CENTRE.write_text(json.dumps([round(float(number), 4) for number in centre()]) + "\n")
