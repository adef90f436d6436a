import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit import PhraseSplitter
from toolkit.errors import ModelError
from toolkit.text.spoken.form import Reader, SpokenForm
from toolkit.text.spoken.quantities import Quantities
from toolkit.text.spoken.stage import GLUE

ENGLISH = SpokenForm(scripts="Latin")


def table(rows):
    return [tuple(map(str.strip, row.split(" -> "))) for row in rows.strip().splitlines() if row]


READINGS = table("""
It costs $4.50. -> It costs four dollars and fifty cents.
a $5 bill, two $20 notes -> a five dollar bill, two twenty dollar notes
the extra $4.50 charge -> the extra four dollar fifty cent charge
a 6 ft fence on the 5 km route -> a six foot fence on the five kilometer route
an extra $5 for the $2 you owe -> an extra five dollars for the two dollars you owe
a £2 million grant -> a two million pounds grant
$1, $0.99 or £1.01 -> one dollar, ninety-nine cents or one pound and one penny
$3.5M, 15€, USD 30 -> three point five million dollars, fifteen euros, thirty US dollars
$10-$20/month -> ten to twenty dollars per month

In 1984, 1905 and 2000 -> In nineteen eighty-four, nineteen oh five and two thousand
by 2030 cars fly, as in 1066 -> by twenty thirty cars fly, as in ten sixty-six
I have 1984 marbles. -> I have one thousand nine hundred eighty-four marbles.
the 1990s and '80s -> the nineteen nineties and eighties
Henry VIII, World War II -> Henry the eighth, World War two
Queen Elizabeth I was there. -> Queen Elizabeth the first was there.
Rocky IV and Martin Luther King III -> Rocky four and Martin Luther King the third
1st, 22nd, 103rd -> first, twenty-second, one hundred third

at 9:00 -> at nine o'clock
10:05 a.m. tomorrow -> ten oh five a m tomorrow
Until 5 p.m. Then we eat. -> Until five p m. Then we eat.
9am-5pm or 14:30 -> nine a m to five p m or fourteen thirty
2027-03-14 -> March fourteenth, twenty twenty-seven
Sept. 11, 2001 -> September eleventh, two thousand one
14 March 2027 -> the fourteenth of March, twenty twenty-seven
Feb 2020 prices -> February twenty twenty prices

Call 555-0142. -> Call five five five, zero one four two.
+44 20 7946 0958 -> plus four four, two zero, seven nine four six, zero nine five eight
Dial 911. -> Dial nine one one.
My number is 5550142. -> My number is five five five zero one four two.
500-1000 items -> five hundred to one thousand items

Your one-time passcode is 482913. -> Your one-time passcode is four eight two nine one three.
order number is 7731942 -> order number is seven seven three one nine four two
card ending in 4242 -> card ending in four two four two
Your PIN is 4500 -> Your PIN is four five zero zero
flight BA2490, flight LH 400 -> flight BA two four nine zero, flight LH four zero zero
The code for the door is 1984. -> The code for the door is one nine eight four.
7310 is your login code. -> seven three one zero is your login code.
Invoice #482, ref: X7K42P -> Invoice number four eight two, ref: X seven K four two P
482913 people -> four hundred eighty-two thousand nine hundred thirteen people
The code is 4500 lines. -> The code is four thousand five hundred lines.
Order 200, the total number is 300. -> Order two hundred, the total number is three hundred.
a lease ending in 2027 -> a lease ending in twenty twenty-seven

Rated 4.5/5, or 17/20 -> Rated four point five out of five, or seventeen out of twenty
4/5 stars, a 10/10 -> four out of five stars, a ten out of ten
Give 1/8 cup, 1/20 of it -> Give one eighth cup, one twentieth of it
24/7, 50/50, due 3/20 -> twenty-four seven, fifty fifty, due three twenty
120/80 -> one hundred twenty over eighty
20~30 minutes, ~5 km -> twenty to thirty minutes, about five kilometers
$5～$9, 9am ~ 5pm -> five to nine dollars, nine a m to five p m

12 Elm St. and Oak Dr. near -> twelve Elm street and Oak drive near
St. Paul St. is by 5th Ave. -> Saint Paul street is by fifth avenue.
Turn onto Elm St. Look left. -> Turn onto Elm street. Look left.
No. 5, Apt. 4, pp. 2-3 -> number five, apartment four, pages two to three
Six? No. 5 is right. No. 2 people came. -> Six? No. five is right. No. two people came.
Mon-Fri, Sat. - Sun., TUE-THU -> Monday to Friday, Saturday to Sunday, Tuesday to Thursday
Jan-Mar, Wed and Fri. Come by. -> January to March, Wednesday and Friday. Come by.

jo_bloggs99@example.org -> jo underscore bloggs ninety-nine at example dot org
a-b+c_@my-site.org -> a dash b plus c underscore at my dash site dot org
@jo_b, www.my-site.org -> at jo underscore b, my dash site dot org

5 kWh, 21°C, 60 mph -> five kilowatt hours, twenty-one degrees Celsius, sixty miles per hour
1 kg at -5°F -> one kilogram at minus five degrees Fahrenheit
8 oz. of milk, 1 1/2 tbsp -> eight ounces of milk, one and a half tablespoons
12 in long, 2 in the box -> twelve inches long, two in the box
5m users, 2x faster, 0.5% -> five million users, two times faster, zero point five percent

8 - 3 = 5 -> eight minus three equals five
x^2 + 2^10 -> x squared plus two to the power of ten
What is 3 - 5? -> What is three minus five?
It is 20 - 30 minutes. -> It is twenty to thirty minutes.
Plan B - 3 steps -> Plan B - three steps

<span class="a">Hi</span> <break time="1s"/> -> Hi
one<br>two <!-- a note --> three -> one two three
*sighs* Fine. -> Fine.
I *really* do. -> I really do.
(laughs) Okay. [long pause] Right. *leans back* So. _nods_ Yes! *winks* -> Okay. Right. So. Yes!
Well (coughs) no. -> Well no.
*Waves* crash. Wow, *huge* news. -> Waves crash. Wow, huge news.
*never* Google the *waves* -> never Google the waves
Tokyo is 東京 or Токио, and π is not. -> Tokyo is or , and π is not.
""")
UNTOUCHED = [
    "Tell Henry I called. For my part I agree. May I? The book I read.",
    "I mix it in. MIX the CD in DC, size XL, vitamin C, Malcolm X, Xi Jinping.",
    "Start an IV line, as John V. Smith said in March.",
    "Light (waves) and sound; press (pause) to stop.",
    "No. On Monday Dr. Lee met Dr. and Mrs. Li. The Dr. is in.",
    "Mon Dieu, the Sun is hot. Sat there, Jan said May-be. Wed me.",
    "A well-known e-mail - sort of - about List<String> and C++.",
]
OTHER_LANGUAGES = table("""
de -> 4,50 € am 3. Mai um 14:30 Uhr -> vier Euro und fünfzig Cent am dritten Mai um vierzehn Uhr dreißig
de -> 1 Stunde, 2 Mio. Euro, 21 °C -> eine Stunde, zwei Millionen Euro, einundzwanzig Grad Celsius
es -> 21 personas, 1 día, 3,5 km -> veintiuna personas, un día, tres coma cinco kilómetros
es -> el 2 de mayo de 2027 -> el dos de mayo de dos mil veintisiete
fr -> le 1er mai à 14h30, 1 000 € -> le premier mai à quatorze heures trente, mille euros
fr -> 01 23 45 67 09 -> zéro un, vingt-trois, quarante-cinq, soixante-sept, zéro neuf
de -> Bestellnummer 4711, 4,5/5 -> Bestellnummer vier sieben eins eins, vier Komma fünf von fünf
fr -> le code est 4500, 17/20 -> le code est quatre cinq zéro zéro, dix-sept sur vingt
pt -> 2 pessoas, 2 dias, 50% -> duas pessoas, dois dias, cinquenta por cento
su -> 7000000000001 -> tujuh nol nol nol nol nol nol nol nol nol nol nol hiji
pl -> 5 km o 14:30 -> pięć kilometrów o 14:30
""")
WORDS = sorted({word for text, _ in READINGS for word in text.split()})
TEXTS = st.lists(st.sampled_from([*WORDS, "\n", "。"]) | st.text(max_size=3), max_size=14).map(" ".join)


def say(text, form=ENGLISH):
    return " ".join(form.say(text).split())


@pytest.mark.parametrize(("written", "spoken"), READINGS)
def test_it_is_read_as_people_read_it(written, spoken):
    assert say(written) == spoken
    reader = Reader(ENGLISH)
    pieces = [piece for char in written for piece in reader.push(char)] + reader.flush()
    assert "".join(piece.spoken for piece in pieces).split() == spoken.split()


@pytest.mark.parametrize("text", UNTOUCHED)
def test_words_that_only_look_special_are_left_alone(text):
    assert say(text) == text


@pytest.mark.parametrize(("language", "written", "spoken"), OTHER_LANGUAGES)
def test_each_language_has_its_own_words(language, written, spoken):
    assert say(written, SpokenForm(language)) == spoken


@given(TEXTS, st.integers(1, 9), st.sampled_from(["en", "de", "fr", "zh"]))
def test_any_split_gives_the_same_pieces_and_loses_nothing_written(text, size, language):
    form = SpokenForm(language, pronunciations={"World War": "the war"}, scripts="Latin")
    whole, split = Reader(form), Reader(form)
    pieces = [
        piece for start in range(0, len(text), size) for piece in split.push(text[start : start + size])
    ]
    pieces += split.flush()
    assert pieces == whole.push(text) + whole.flush()
    assert "".join(piece.written for piece in pieces) == text


@pytest.mark.parametrize(
    "amount",
    ["$4.50", "£2 million", "3.5 million dollars", "March 14, 2027", "May 2020", "10:05 a.m.", "5 km"],
)
def test_no_phrase_ends_inside_an_amount_or_a_date(amount):
    reader, splitter = Reader(ENGLISH), PhraseSplitter(first_words=1, second_words=1, max_words=1)
    spoken = "".join(piece.spoken for piece in reader.push(f"Say {amount} again") + reader.flush())
    phrases = [phrase.replace(GLUE, " ").strip() for phrase in splitter.push(spoken) + splitter.flush()]
    assert phrases == ["Say", say(f"{amount} again").removesuffix(" again"), "again"]


def test_plain_words_are_not_held_back_and_meet_no_rule(monkeypatch):
    monkeypatch.setattr(Quantities, "_edit", lambda *_: pytest.fail("a rule was tried"))
    reader = Reader(ENGLISH)
    for word in ("Well, ", "the ", "mix ", "in ", "a ", "bowl ", "isn't ", "done. "):
        assert reader.push(word) == [(word, word)]


def test_a_skipped_script_is_named():
    reader = Reader(ENGLISH)
    assert reader.read("Tokyo is 東京.") == "Tokyo is ." and "東京" in reader.notice
    assert SpokenForm("ja", scripts="Han Hiragana").say("東京です") == "東京です"


def test_own_pronunciations_come_before_the_rules():
    form = SpokenForm(pronunciations={"siobhan": "Shivawn", "US": "U S", "Route 66": "root sixty-six"})
    text = "SIOBHAN's US trip took us to Route 66, not Route 6 or USB."
    assert say(text, form) == "Shivawn's U S trip took us to root sixty-six, not Route six or USB."


def test_the_rules_can_be_switched_off_or_replaced():
    assert say("**Pay** $5.", SpokenForm(rules=False)) == "Pay $5."
    assert (
        say("Pay $5, Dr. Li. Go", SpokenForm(rules=lambda clause: f"<{clause}>"))
        == "<Pay $5,> <Dr. Li.> <Go>"
    )
    with pytest.raises(ModelError, match="len returned int"):
        say("Hi", SpokenForm(rules=len))


@pytest.mark.parametrize(
    ("language", "phrases"),
    [
        ("de", ["Das ist z. B. gut. ", "Ja."]),
        ("fr", ["Tu viens ? ", "Oui."]),
        ("zh", ["你好，", "今天很好。", "再见"]),
        ("th", ["วันนี้อากาศดี ", "ไปเดินเล่นกัน"]),
        ("hi", ["यह अच्छा है। ", "चलो"]),
    ],
)
def test_phrases_are_cut_as_the_language_is_written(language, phrases):
    splitter = PhraseSplitter(first_words=9, language=language)
    assert splitter.push("".join(phrases)) + splitter.flush() == phrases
