"""The words of the built-in English–German grammar."""

from typing import NamedTuple


class Noun(NamedTuple):
    english: str
    english_plural: str
    gender: str  # of the German noun: m, f or n
    german: str
    german_plural: str


class Verb(NamedTuple):
    english: str
    english_third: str
    english_progressive: str  # "-" for a verb that has none in everyday use
    infinitive: str
    ich: str
    du: str
    er: str
    ihr: str
    takes: str  # "-" for no object, else "thing", "food", "being" (all accusative) or "dative"


def _rows(table: str) -> list[list[str]]:
    return [line.split() for line in table.strip().splitlines()]


def _nouns(table: str) -> list[Noun]:
    return [Noun(*row) for row in _rows(table)]


# A word that stands twice is ambiguous: "teacher" hides a gender, and "Schloss" is a castle or a lock.
BEINGS = _nouns("""
    dog dogs m Hund Hunde
    cat cats f Katze Katzen
    bird birds m Vogel Vögel
    horse horses n Pferd Pferde
    man men m Mann Männer
    woman women f Frau Frauen
    child children n Kind Kinder
    girl girls n Mädchen Mädchen
    brother brothers m Bruder Brüder
    sister sisters f Schwester Schwestern
    teacher teachers m Lehrer Lehrer
    teacher teachers f Lehrerin Lehrerinnen
    doctor doctors m Arzt Ärzte
    doctor doctors f Ärztin Ärztinnen
    friend friends m Freund Freunde
    friend friends f Freundin Freundinnen
""")
THINGS = _nouns("""
    book books n Buch Bücher
    ball balls m Ball Bälle
    table tables m Tisch Tische
    chair chairs m Stuhl Stühle
    flower flowers f Blume Blumen
    bag bags f Tasche Taschen
    key keys m Schlüssel Schlüssel
    car cars n Auto Autos
    lock locks n Schloss Schlösser
    castle castles n Schloss Schlösser
    clock clocks f Uhr Uhren
    watch watches f Uhr Uhren
""")
FOODS = _nouns("""
    apple apples m Apfel Äpfel
    cake cakes m Kuchen Kuchen
    egg eggs n Ei Eier
    banana bananas f Banane Bananen
""")
PLACES = _nouns("""
    house houses n Haus Häuser
    garden gardens m Garten Gärten
    park parks m Park Parks
    school schools f Schule Schulen
    kitchen kitchens f Küche Küchen
    forest forests m Wald Wälder
    castle castles n Schloss Schlösser
    bank banks f Bank Banken
""")
VERBS = [
    Verb(*row)
    for row in _rows("""
        sleep sleeps sleeping schlafen schlafe schläfst schläft schlaft -
        run runs running laufen laufe läufst läuft lauft -
        play plays playing spielen spiele spielst spielt spielt -
        sing sings singing singen singe singst singt singt -
        wait waits waiting warten warte wartest wartet wartet -
        work works working arbeiten arbeite arbeitest arbeitet arbeitet -
        laugh laughs laughing lachen lache lachst lacht lacht -
        see sees - sehen sehe siehst sieht seht being
        see sees - sehen sehe siehst sieht seht thing
        love loves - lieben liebe liebst liebt liebt being
        hear hears - hören höre hörst hört hört being
        find finds - finden finde findest findet findet thing
        buy buys buying kaufen kaufe kaufst kauft kauft thing
        need needs - brauchen brauche brauchst braucht braucht thing
        eat eats eating essen esse isst isst esst food
        help helps helping helfen helfe hilfst hilft helft dative
        follow follows following folgen folge folgst folgt folgt dative
    """)
]
ADJECTIVES = _rows("""
    small klein
    little klein
    big groß
    old alt
    new neu
    good gut
    beautiful schön
    red rot
    black schwarz
""")
PREPOSITIONS = [("in", "in"), ("behind", "hinter"), ("in front of", "vor"), ("next to", "neben")]
ADVERBS = [("today", "heute"), ("now", "jetzt"), ("sometimes", "manchmal")]
CONJUNCTIONS = [("because", "weil"), ("when", "wenn"), ("if", "wenn"), ("although", "obwohl")]
# English, German, the German verb form, and the English form of "be".
PRONOUNS = _rows("""
    I ich ich am
    you du du are
    you ihr ihr are
    you Sie infinitive are
    he er er is
    she sie er is
    we wir infinitive are
    they sie infinitive are
""")
