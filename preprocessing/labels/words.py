"""Keywords of label tables in English, Dutch, French, German, Italian, Portuguese and Spanish.

Every keyword is in lower case and without accents, as `normalise_words` returns it.
"""

import re
import unicodedata

LEFT = frozenset(
    {"l", "lt", "left", "li", "links", "linke", "linker", "gauche", "sx", "sinistra", "sinistro"}
    | {"esq", "esquerda", "esquerdo", "izq", "izquierda", "izquierdo"}
)
RIGHT = frozenset(
    {"r", "rt", "right", "re", "rechts", "rechte", "rechter", "droit", "droite", "dx", "destra"}
    | {"destro", "dir", "direita", "direito", "der", "derecha", "derecho"}
)
BILATERAL = frozenset(
    {"b", "both", "bilat", "bilateral", "bilaterale", "beide", "beidseits", "beidseitig", "bds"}
    | {"beiderzijds", "ambas", "ambos", "entrambe"}
)
BREAST = frozenset({"breast", "breasts", "borst", "sein", "brust", "mamma", "mammella", "mama"})
YES = frozenset({"yes", "y", "true", "t", "1", "x", "present", "ja", "oui", "si", "sim"})
NO = frozenset({"no", "n", "false", "f", "0", "absent", "nee", "non", "nein", "nao"})

_ID = "(id|identifier|no|nr|num|number|nummer|numero|code|codigo|codice)"
_OF = "(of|d[eiou]?|dell?)?"
_PATIENT = "(patient(e|en|in)?|paciente|paziente|pat|pt|subject|participant)"
_EXAM = (
    "(study|exam|examination|acquisition|scan|mammo(gram|graphy|graphie|grafia)?|mamografia"
    "|service|visit|screening|onderzoeks?|examen|untersuchungs?|esame|exame|estudio)"
)
_DATE = "(date|datum|data|fecha)"

# For each metadata field, patterns of a header's letters and digits, in descending priority.
HEADER_PATTERNS = {
    "image": (
        "(image|img|dicom|dcm|png|anondicom)?(file|filename|filepath|path)|(image|img)(name)?"
        "|(bild)?datei(name)?|bestand(snaam)?|nomefile"
        f"|(nom|nome|nombre)?{_OF}(fichier|ficheiro|arquivo|archivo)",
        f"(image|img|file){_ID}|sop(instance)?uid|bild|image[mn]|immagine",
    ),
    "patient": (
        f"(anon)?{_PATIENT}{_ID}(anon)?|{_ID}{_OF}{_PATIENT}|mrn|pid|empi(anon)?|ipp|nhc",
        f"{_PATIENT}|(case|hospital|medicalrecord){_ID}",
    ),
    "study_uid": ("study(instance)?uid",),
    "exam": (f"(accession|acc){_ID}?(anon)?", f"exam(ination)?{_ID}?|study{_ID}"),
    "date": (f"{_EXAM}{_DATE}(time|anon)?|{_DATE}{_OF}{_EXAM}", _DATE),
    "side": (
        "(image|breast)?(side|laterality)|left(or)?right(breast)?|lr|rl"
        "|zijde|kant|cote|seite|lato|lado|lateral(ite|itat|ita|idade?)",
        "|".join(sorted(BREAST)),
    ),
    "view": (
        "(image|mammographic)?(view|projection)(position|name|code)?"
        "|projectie|incidence|projektion|proiezione|incidencia|projecao|proyeccion",
    ),
    "implant": (
        "(has)?(breast)?implants?(present)?|implant(aat|ate?|es?)|prot(hese|hesen|es[ei]s?)",
    ),
    "modality": ("modalit(y|eit|e|at|a)|modalidade?|(exam|study)type",),
}

OTHER_MODALITY = re.compile(r"\b(us|ultras\w+|sono\w*|ech?ogra\w+|mri?|mrt|irm)\b")
MAMMOGRAPHY = re.compile(r"\b(mg|mx|mamm?o\w*)\b")
PRIOR_EXAM = re.compile(r"\b(prior|prev|previous|last|old)\b")
VISIT = re.compile(r"\b(year|visit|round|episode|timepoint|jaar|annee|jahr|anno|ano)\b")
BIRTH = re.compile(r"birth|\bdob\b|geb(oorte|urt)|naiss|nasc|nacim")


def normalise_words(text: str) -> str:
    """Return the words of `text` in lower case, without accents, separated by spaces.

    `Côté_Gauche`, `CoteGauche` and `cote gauche:` all return `cote gauche`.
    """
    letters = unicodedata.normalize("NFKD", text[:200])
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unaccented)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))
