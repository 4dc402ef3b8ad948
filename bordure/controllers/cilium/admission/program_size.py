"""A bound on a regular expression's RE2 program size, as CEL. It may be above the true size, and is never below.

The expression is cut into tokens, each an atom with its repetition. What is no known token is not admitted.
"""

from ....kube import cel

_PUNCTUATION = r"\\[ -/:-@\[-`{-~]"
_MEMBER = rf"(?:{_PUNCTUATION}|[ -Z^-~])"
_ITEM = rf"\[:[a-z]+:\]|\\[dws]|{_MEMBER}(?:-{_MEMBER})?"
_OPENING = r"\||\((?:\?i\)|\?i?:|\?P<\w+>)?"
_ATOM = rf"\[(?:{_ITEM})+\]|{_PUNCTUATION}|\\[bdwsDWS]|[ -&\x27),->@-Z^-z~]"
_NUMBER = "(?:0|[1-9][0-9]{0,2})"
_COUNT = rf"\{{{_NUMBER}(?:,{_NUMBER}?)?\}}"
_TOKEN = rf"{_OPENING}|(?:{_ATOM})(?:(?:[*+?]|{_COUNT})\??)?"

# These are the numbers of instructions that RE2 needs for each part.
_FRAME = 4
_NAMED = {r"\d": 1, r"\s": 3, r"\w": 4, r"\D": 9, r"\S": 11, r"\W": 12, ".": 8, "|": 2}
_NAMED_IN_CLASS = 4
_NEGATION = 8
_REPETITION = 2
_REPETITION_OF_NOTHING = 5
"""The cost of repeating a group or an anchor, which may match no character."""
_FOLDED, _FOLDED_NEGATION = 5, 16
"""The extra cost of ignoring case, under which k and s also match a character beyond ASCII."""


def is_readable(pattern: str) -> str:
    """Return CEL that admits only known tokens, one counted group, and no empty class, which hides what follows."""
    return (
        f"{pattern}.matches(r'^(?:{_TOKEN})*$') && !{pattern}.contains('[^]')"
        f" && size({pattern}.findAll(r'[)]{_COUNT}')) <= 1"
    )


def size_bound(pattern: str) -> str:
    """Return CEL for a readable pattern's size bound. A group's count is taken to repeat the whole pattern."""
    token = cel.let("atom", f"token.findAll(r'^(?:{_OPENING}|{_ATOM})')[0]", _token_size())
    tokens = cel.let(
        "folds", f"{pattern}.contains('(?i')", cel.total(f"{pattern}.findAll(r'{_TOKEN}')", "token", token)
    )
    group_count = f"{pattern}.findAll(r'[)]{_COUNT}').join('')"
    return f"{_FRAME} + {tokens} * {_highest(group_count)}"


def _highest(count: str) -> str:
    """Return CEL for the last number in a text such as {2,8}, and at least 1."""
    last = "int(numbers[size(numbers) - 1])"
    return cel.let("numbers", f"{count}.findAll('[0-9]+')", f"size(numbers) > 0 && {last} > 1 ? {last} : 1")


def _token_size() -> str:
    """Return CEL for the size of `token`, which begins with `atom`. Each optional repeat costs one more."""
    repeats = (
        f"atom == ')' || !rest.startsWith('{{') ? once : {_highest('rest')} * (once + (rest.contains(',') ? 1 : 0))"
    )
    loop = rf"atom in [')', '^', '$', r'\b'] ? {_REPETITION_OF_NOTHING} : {_REPETITION}"
    size = cel.let("once", _atom_size(), f"rest == '' ? once : ({repeats}) + ({loop})")
    return cel.let("rest", "token.substring(size(atom))", size)


def _atom_size() -> str:
    named, is_negated = cel.literal(_NAMED), "atom.startsWith('[^')"
    members = f"atom.substring({is_negated} ? 2 : 1, size(atom) - 1).findAll(r'{_ITEM}')"
    item = rf"item.startsWith('[:') || item in [r'\w', r'\s'] ? {_NAMED_IN_CLASS} : 1"
    of_class = f"{cel.total(members, 'item', item)} * (folds ? 2 : 1) + ({is_negated} ? {_NEGATION} : 0)"
    folded = (
        rf"!folds || atom == '[^/]' ? 0 : {is_negated} || atom == r'\W' ? {_FOLDED_NEGATION}"
        rf" : atom.matches(r'^(\[|[ksKS]$|\\w)') ? {_FOLDED} : 0"
    )
    return f"(atom in {named} ? {named}[atom] : atom.startsWith('[') ? {of_class} : 1) + ({folded})"
