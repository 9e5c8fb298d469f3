"""Rules that undo HTML and remove invisible characters.

They are steps of a tokenizer's normalizer. So they are stored and exported with it, and each token
still knows its place in the text as it was typed. No rule may look across a space: large amounts
of text are cut at spaces first.
"""

from tokenizers import Regex, normalizers

_INVISIBLE = "|".join(
    [
        r"[\p{Default_Ignorable_Code_Point}&&[^\x{200c}\x{200d}]]",  # such as the soft hyphen
        r"(?<!\p{Arabic})\x{200c}",  # the non-joiner, which in Persian is part of the spelling
        r"\x{200d}(?!\p{Extended_Pictographic})",  # the joiner, but not within an emoji
        "&(?:shy|zwnj|zwj|#173|#8203|#x200[bB]);",
    ]
)
_ACCENTS = {
    "grave": "\u0300",
    "acute": "\u0301",
    "circ": "\u0302",
    "tilde": "\u0303",
    "uml": "\u0308",
    "cedil": "\u0327",
}
_REPLACEMENTS = {
    "&(?:amp;|#0?38;)+": "&",  # first, as a text that was escaped twice has &amp;quot;
    "&(?:apos|[lr]squo|#0?39|#x27|#821[67]);": "'",
    "&(?:quot|[lr]dquo|#0?34|#x22|#822[01]);": '"',
    "&(?:lt|#0?60);": "<",
    "&(?:gt|#0?62);": ">",
    "&(?:[mn]dash|#821[12]);": "-",
    "&(?:hellip|#8230);": "...",
    **{f"(?<=&[a-zA-Z]){name};": accent for name, accent in _ACCENTS.items()},
    rf"&(?=[a-zA-Z]\p{{M}})|</?(?:b|i|u|em|strong|span)>|{_INVISIBLE}": "",
    r"(?i:</?(?:br|p|div|li|ul|ol)/?>|<br(?!\S)|(?<!\S)/>|&(?:nbsp|#160|#1[03]);|\s)+": " ",
}


def cleaning_steps() -> list[normalizers.Normalizer]:
    steps = [normalizers.Replace(Regex(old), new) for old, new in _REPLACEMENTS.items()]
    return [*steps, normalizers.Strip(), normalizers.NFC()]
